name: first-look
description: Two leaves, one spine and four hosts, to be measured with ordinary tools.

topology:
  leaves: 2
  spines: 1
  hosts_per_leaf: 2
  link: {rate: 25Gbps, delay: 5us}
  uplink: {rate: 10Gbps, delay: 20us}
nic:
  payload: 1024
capture:
  - {link: [leaf0, h0], packets: 20}

jobs:
  message:
    kind: flows
    flows:
      - {src: h0, dst: h2, size: 16KiB}
  echo: {kind: probe, src: h1, dst: h3, count: 3, start: 200us}
