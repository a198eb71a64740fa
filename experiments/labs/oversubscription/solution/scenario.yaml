name: oversubscription
description: A ring AllReduce on twelve hosts, placed by a scheduler that knows nothing of racks.

topology:
  leaves: 3
  spines: 1
  hosts_per_leaf: 4
  link: {rate: 100Gbps, delay: 1us}
classes:
  rdma: {ecn: false}

jobs:
  sync:
    kind: collective
    op: allreduce
    hosts: [h0, h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11]   # the order of the ring
    size: 3MiB
