format: 1
name: collective-sweep
description: >
  Which AllReduce is fastest at which size? Sixteen GPUs in four servers sum buffers from 4 KiB to
  64 MiB, over NVLink and a rail of 100 Gb/s for each GPU.

topology: {kind: rail, servers: 4, gpus_per_server: 4, spines: 4}
controller:
  load_balancing: pinned
clock:
  train: 16KiB

jobs:
  sync:
    kind: collective
    hosts: [h0, h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11, h12, h13, h14, h15]
    sizes: {from: 4KiB, to: 64MiB, factor: 4}

variants:
  ring: {}
  four-rings: {jobs.sync.channels: 4}
  tree: {jobs.sync.algorithm: tree}
  halving: {jobs.sync.algorithm: halving-doubling}
  hierarchical: {jobs.sync.algorithm: hierarchical}
