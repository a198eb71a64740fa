format: 1
name: pfc-victim
description: >
  Can PFC slow a flow that shares no congested link? Four hosts send to one, and a victim flow
  between two other hosts shares only the uplinks with them, which have room for all. After Zhu et
  al., SIGCOMM 2015.

# The incast's pauses spread back over the spine, and stop the victim with the flows that caused
# them. DCQCN slows the incast at its senders, so that no port needs to pause.

topology:
  leaves: 2
  spines: 1
  hosts_per_leaf: 4
  link: {rate: 40Gbps, delay: 1us}
  uplink: {rate: 120Gbps}
switch:
  buffer: 4MB
nic:
  congestion_control: dcqcn-2015
classes:
  rdma:
    ecn: {kmin: 5kB, kmax: 200kB, pmax: 0.01}

jobs:
  incast:
    kind: flows
    flows:
      - {src: h0, dst: h7, size: 15MB}
      - {src: h1, dst: h7, size: 15MB}
      - {src: h5, dst: h7, size: 15MB}
      - {src: h6, dst: h7, size: 15MB}
  victim:
    kind: flows
    flows:
      - {src: h2, dst: h4, size: 15MB, start: 2ms}

variants:
  alone:
    jobs.incast: null
  pfc-only:
    classes.rdma.ecn: false
  dcqcn: {}
