name: tcp-incast
description: One reader asks 24 servers for a block each, over the kernel's own TCP.

topology:
  leaves: 1
  spines: 0
  hosts_per_leaf: 25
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
    sources: [h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11, h12,
              h13, h14, h15, h16, h17, h18, h19, h20, h21, h22, h23, h24]
    size: 32kB
    warm_up: 1          # the first read has the handshakes
    repeat: 3
