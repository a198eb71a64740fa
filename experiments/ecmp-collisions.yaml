format: 1
name: ecmp-collisions
description: >
  How much of the uplinks does each way of balancing load use? Sixteen hosts each send 10 MB to the
  next leaf, over uplinks that are 2:1 oversubscribed. Evenly spread, that takes 1,632 us.

topology: {leaves: 4, spines: 2, hosts_per_leaf: 4}
classes:
  rdma: {ecn: false}    # PFC only, so that the paths alone set the times
nic:
  timeout: 1ms
  retries: 100

jobs:
  shift:
    kind: flows
    flows:
      - {src: h0, dst: h4, size: 10MB}
      - {src: h1, dst: h5, size: 10MB}
      - {src: h2, dst: h6, size: 10MB}
      - {src: h3, dst: h7, size: 10MB}
      - {src: h4, dst: h8, size: 10MB}
      - {src: h5, dst: h9, size: 10MB}
      - {src: h6, dst: h10, size: 10MB}
      - {src: h7, dst: h11, size: 10MB}
      - {src: h8, dst: h12, size: 10MB}
      - {src: h9, dst: h13, size: 10MB}
      - {src: h10, dst: h14, size: 10MB}
      - {src: h11, dst: h15, size: 10MB}
      - {src: h12, dst: h0, size: 10MB}
      - {src: h13, dst: h1, size: 10MB}
      - {src: h14, dst: h2, size: 10MB}
      - {src: h15, dst: h3, size: 10MB}

variants:
  ecmp: {}
  eight-qps: {nic.queue_pairs: 8}
  pinned: {controller.load_balancing: pinned}
  spray: {controller.load_balancing: spray}
  adaptive: {controller.load_balancing: adaptive}
