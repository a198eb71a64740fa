name: shield-allreduce
description: Four GPUs train, and write a checkpoint over the uplink that their ring needs too.

topology:
  leaves: 2
  spines: 1
  hosts_per_leaf: 3     # two GPU hosts and one storage host
  link: {rate: 100Gbps, delay: 1us}
controller:
  apps: [routing, shield.py]    # without the shipped qos app, whose work is now yours
datapath: cache
nic:
  congestion_control: none
classes:                # these set the NICs; the switches know only what your app tells them
  rdma: {dscp: 26, pfc_priority: 3, weight: 90}
  storage: {dscp: 34, pfc_priority: 4, weight: 10}

jobs:
  train:
    kind: training
    class: rdma
    hosts: [h0, h1, h3, h4]
    steps: 6
    compute: 100us
    gradients: 1MiB
  save:
    kind: checkpoint
    class: storage
    of: train
    targets: [h5, h2]
    size_per_rank: 6MiB
    at_step: 1
