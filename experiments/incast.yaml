format: 1
name: incast
description: >
  What do PFC and DCQCN each do to a queue? Four hosts on one switch send 10 MB each to a fifth, at
  the same moment.

topology: one-switch
nic:
  payload: 1024
  timeout: 1ms

jobs:
  burst:
    kind: flows
    flows:
      - {src: h0, dst: h4, size: 10MB}
      - {src: h1, dst: h4, size: 10MB}
      - {src: h2, dst: h4, size: 10MB}
      - {src: h3, dst: h4, size: 10MB}

variants:
  pfc-only:
    classes.rdma.ecn: false
  dcqcn: {}
