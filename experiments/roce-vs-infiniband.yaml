format: 1
name: roce-vs-infiniband
description: >
  Does InfiniBand avoid the congestion that RoCE must be tuned against, and does a hybrid get the best
  of both? Eight GPUs train while each writes a checkpoint across the spines.

# InfiniBand is modelled by its credits and adaptive routing, at the same rate and with the same frames.

topology: {leaves: 2, spines: 2, hosts_per_leaf: 5}
classes:
  rdma: {weight: 90}
  storage: {weight: 10}
seeds: 3

jobs:
  train: {kind: training, hosts: [h0-h3, h5-h8], steps: 6, compute: 300us, gradients: 2MiB}
  save: {kind: checkpoint, of: train, targets: [h9, h4], size_per_rank: 4MiB, at_step: 2}

figures:
  worst step (us): max(jobs.train.step_us)
  checkpoint time (us): jobs.save.checkpoint_us[0]
  deepest queue (MB): totals.peak_queue_bytes / 1e6

variants:
  roce, one class: {jobs.save.class: rdma}
  roce, tuned: {controller.load_balancing: pinned}
  ib, one lane: {networks.compute.type: infiniband, jobs.save.class: rdma}
  ib, two lanes: {networks.compute.type: infiniband}
  hybrid: {networks.compute.type: infiniband, networks.storage: {}, jobs.save.network: storage}
