format: 1
name: pfc-unfairness
description: >
  Do senders get equal shares under PFC alone? Four hosts send to one. Three of them reach its leaf
  over one uplink, and the fourth is on that leaf. After Zhu et al., SIGCOMM 2015.

# PFC pauses ports, not flows. So the three that share a port also share one port's half of the
# link. DCQCN, with the paper's settings, slows each flow by itself.

topology:
  leaves: 2
  spines: 1
  hosts_per_leaf: 3
  link: {rate: 40Gbps, delay: 1us}
switch:
  buffer: 4MB
nic:
  congestion_control: dcqcn-2015
classes:
  rdma:
    ecn: {kmin: 5kB, kmax: 200kB, pmax: 0.01}

jobs:
  senders:
    kind: flows
    flows:
      - {src: h0, dst: h5, size: 30MB}
      - {src: h1, dst: h5, size: 30MB}
      - {src: h2, dst: h5, size: 30MB}
      - {src: h3, dst: h5, size: 30MB}

variants:
  pfc-only:
    classes.rdma.ecn: false
  dcqcn: {}
