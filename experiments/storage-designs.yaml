format: 1
name: storage-designs
description: >
  How do one NFS server, a parallel file system on the same fabric, and one on a fabric of its own
  compare? Four GPUs train while each writes 8 MiB in the background.

# No drive or CPU limits anything here, so the differences are the network's alone.

topology: {leaves: 2, spines: 4, hosts_per_leaf: 4}
controller: {load_balancing: pinned}
tcp: {mtu: 9000}
storage:
  scratch: {protocol: gds, targets: [h2, h3, h6, h7]}
seeds: 3

jobs:
  train: {kind: training, hosts: [h0, h1, h4, h5], steps: 8, compute: 200us, gradients: 2MiB}
  save: {kind: checkpoint, of: train, storage: scratch, size_per_rank: 8MiB, at_step: 1}

figures:
  checkpoint time (us): jobs.save.checkpoint_us[0]
  time of all steps (us): sum(jobs.train.step_us)

variants:
  nfs: {storage.scratch: {protocol: nfs, targets: [h7]}}
  one-controller: {storage.scratch.targets: [h7]}
  converged: {}
  dedicated: {networks.storage: {}, jobs.save.network: storage}
