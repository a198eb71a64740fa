format: 1
name: isolation
description: >
  Does a VLAN with QoS keep storage out of training's way, or does it take a separate fabric? And
  does light management traffic matter? Eight GPUs train while each writes a checkpoint across the
  spines, and a probe measures round trips in the class of the collectives.

topology: {leaves: 2, spines: 2, hosts_per_leaf: 5}
controller: {load_balancing: pinned}
classes:
  rdma: {weight: 90}
  storage: {weight: 10}
networks:
  storage: {vlan: 20}
seeds: 3

jobs:
  train: {kind: training, hosts: [h0-h3, h5-h8], steps: 6, compute: 300us, gradients: 2MiB}
  save:
    kind: checkpoint
    of: train
    targets: [h9, h4]
    size_per_rank: 4MiB
    at_step: 2
    network: storage
  probe: {kind: probe, src: h0, dst: h6, every: 20us, count: 150}

figures:
  worst step (us): max(jobs.train.step_us)
  spread of the steps (us): jobs.train.jitter.spread_us
  worst round trip (us): max(jobs.probe.rtt_us)

variants:
  alone: {jobs.save: null}
  management:     # no checkpoint, and 1 Gb/s into and out of two of the ranks
    jobs.save: null
    jobs.logs: {kind: background, src: h3, dst: h9, rate: 1Gbps}
    jobs.images: {kind: background, src: h4, dst: h6, rate: 1Gbps}
  vlan: {jobs.save.class: rdma}     # a VLAN of its own, in the same queues
  vlan-qos: {}
  dedicated: {networks.storage: {topology: {}}}
