format: 1
name: allreduce
description: >
  How near the link rate does a ring AllReduce come? Eight hosts reduce 16 MiB on an idle,
  non-blocking fabric.

topology: non-blocking-8
controller:
  load_balancing: pinned

jobs:
  sync:
    kind: collective
    op: allreduce
    hosts: [h0, h1, h2, h3, h4, h5, h6, h7]
    size: 16MiB
