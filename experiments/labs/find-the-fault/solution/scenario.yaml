name: find-the-fault
description: Each leaf sends to each other leaf, over every spine. Some of the flows are slow.

topology:
  leaves: 4
  spines: 3
  hosts_per_leaf: 1     # h0 is on leaf0, h1 on leaf1, and so on
  link: {rate: 100Gbps, delay: 1us}
controller:
  load_balancing: pinned
classes:
  rdma: {ecn: false}
nic:
  queue_pairs: 3
  timeout: 500us

jobs:
  exchange:
    kind: collective
    op: alltoall
    hosts: [h0, h1, h2, h3]
    size: 8MB
    start: 500us

events:
  # The one link that is out of service.
  - {at: 0us, kind: down, link: [leaf2, spine1]}
