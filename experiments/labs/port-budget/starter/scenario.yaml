name: port-budget
description: Sixteen GPUs exchange their experts' tokens, all to all.

topology:
  leaves: 4
  hosts_per_leaf: 4
  spines: 1
  parallel: 1           # cables between each leaf and each spine
  link: {rate: 100Gbps, delay: 1us}
controller:
  load_balancing: adaptive
classes:
  rdma: {ecn: false}

jobs:
  experts:
    kind: collective
    op: alltoall
    hosts: [h0, h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11, h12, h13, h14, h15]
    size: 2MiB
