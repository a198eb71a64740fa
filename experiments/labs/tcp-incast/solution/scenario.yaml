name: tcp-incast
description: One reader asks twelve servers for a block each, over the kernel's own TCP.

topology:
  leaves: 1
  spines: 0
  hosts_per_leaf: 13
  link: {rate: 1Gbps, delay: 20us}
switch:
  lossy_limit: 64kB     # the buffer of each port
tcp:
  min_timeout: 1ms

jobs:
  read:
    kind: incast
    transport: tcp
    class: default
    target: h0
    sources: [h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11, h12]
    size: 64kB
    warm_up: 1          # the first read has the handshakes
    repeat: 3
