name: ecmp-collisions
description: Nine flows on a non-blocking fabric, each on the spine that a hash picks for it.

topology:
  leaves: 3
  spines: 3
  hosts_per_leaf: 3
  link: {rate: 100Gbps, delay: 1us}
classes:
  rdma: {ecn: false}

jobs:
  shuffle:
    kind: flows
    flows:              # pin a flow by adding, for example, via: spine0
      - {src: h0, dst: h3, size: 2MB}
      - {src: h1, dst: h6, size: 2MB}
      - {src: h2, dst: h4, size: 2MB}
      - {src: h3, dst: h7, size: 2MB}
      - {src: h4, dst: h8, size: 2MB}
      - {src: h5, dst: h0, size: 2MB}
      - {src: h6, dst: h5, size: 2MB}
      - {src: h7, dst: h1, size: 2MB}
      - {src: h8, dst: h2, size: 2MB}
