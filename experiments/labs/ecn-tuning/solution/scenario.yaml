name: ecn-tuning
description: Four bulk flows and a probe share the port toward h5.

topology:
  leaves: 1
  spines: 0
  hosts_per_leaf: 6
  link: {rate: 25Gbps, delay: 10us}
nic:
  congestion_control: dctcp
classes:
  rdma:
    ecn: {kmin: 50kB, kmax: 60kB, pmax: 1}

jobs:
  bulk: {kind: incast, sources: [h0, h1, h2, h3], target: h5, size: 8MB}
  probe: {kind: probe, src: h4, dst: h5, every: 200us, count: 30, start: 2ms}
