format: 1
name: congestion-control
description: >
  Which algorithm keeps a link full, its queue short and its flows equal? Four hosts on one switch send
  40 MB each to a fifth.

topology: one-switch

jobs:
  burst:
    kind: flows
    flows:
      - {src: h0, dst: h4, size: 40MB}
      - {src: h1, dst: h4, size: 40MB}
      - {src: h2, dst: h4, size: 40MB}
      - {src: h3, dst: h4, size: 40MB}

variants:
  dcqcn: {}
  mellanox:
    nic.congestion_control: dcqcn-mellanox
  dcqcn-2015:
    nic.congestion_control: dcqcn-2015
    classes.rdma.ecn: {kmin: 5kB, kmax: 200kB, pmax: 0.01}
  timely:
    nic.congestion_control: timely
    classes.rdma.ecn: false
  timely-ns3:
    nic.congestion_control: timely-ns3
    classes.rdma.ecn: false
  dctcp:
    nic.congestion_control: dctcp
    classes.rdma.ecn: {kmin: 300kB, kmax: 300kB, pmax: 1}   # a step, as DCTCP wants
  hpcc:
    nic.congestion_control: hpcc
    classes.rdma.ecn: false
