format: 1
name: oversubscription
description: >
  How long do nodes that can write 50 GB/s wait for a checkpoint, when the uplinks are narrower than
  their NICs? Two nodes with 400 Gb/s NICs write 32 MiB each to storage on another leaf, and stop
  training until it is there.

topology:
  leaves: 2
  spines: 2
  hosts_per_leaf: 2
  link: {rate: 400Gbps}
controller: {load_balancing: pinned}
seeds: 3

jobs:
  train: {kind: training, hosts: [h0, h1], steps: 3, compute: 1ms, gradients: 1MiB}
  save:
    {kind: checkpoint, of: train, targets: [h2, h3], size_per_rank: 32MiB, at_step: 1, mode: blocking}

figures:
  each node writes (GB/s): jobs.save.goodput_Gbps / 8 / 2
  the GPUs wait (us): jobs.save.stall_us[0]

variants:
  non-blocking: {}
  2 to 1: {topology.uplink.rate: 200Gbps}
  4 to 1: {topology.uplink.rate: 100Gbps}
  4 to 1, PFC only: {topology.uplink.rate: 100Gbps, classes.storage.ecn: false}
