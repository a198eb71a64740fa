name: pfc-victim
description: Four hosts flood h7 on a lossless fabric. A flow from h2 to h4 has nothing to do with it.

topology:
  leaves: 2
  spines: 1
  hosts_per_leaf: 4
  link: {rate: 40Gbps, delay: 1us}
  uplink: {rate: 160Gbps}
switch:
  buffer: 1MB
nic:
  congestion_control: none
classes:
  rdma: {ecn: false}
  urgent: {dscp: 40, pfc_priority: 5, pfc: true}

jobs:
  incast:
    kind: incast
    sources: [h0, h1, h5, h6]
    target: h7
    size: 4MB
  victim:
    kind: flows
    class: urgent
    flows:
      - {src: h2, dst: h4, size: 2MB, start: 600us}
