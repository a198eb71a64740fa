format: 1
name: load-balancing
description: >
  How much of a non-blocking Ethernet fabric does a large collective get, with each way of balancing
  load? Every hop of this ring of eight crosses the spines.

topology: non-blocking-8
seeds: 5

jobs:
  sync: {kind: collective, hosts: [h0, h4, h1, h5, h2, h6, h3, h7], size: 8MiB}

figures:
  bus bandwidth (GB/s): jobs.sync.busbw_GBps

variants:
  ecmp: {}
  eight-qps: {nic.queue_pairs: 8}
  pinned: {controller.load_balancing: pinned, seeds: 1}     # no hash is drawn
  spray: {controller.load_balancing: spray, seeds: 1}
  adaptive: {controller.load_balancing: adaptive, seeds: 1}
