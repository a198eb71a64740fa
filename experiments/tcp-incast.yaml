format: 1
name: tcp-incast
description: >
  How many servers can answer one reader before TCP collapses? Each sends 256 kB at the same moment,
  over the kernel's own TCP, and the next read waits for them all. After Phanishayee et al., FAST
  2008.

# A server that loses a whole window waits out the 200 ms timeout, while the link stands idle. The
# port's buffer sets how many windows fit.

topology:
  leaves: 1
  spines: 0
  hosts_per_leaf: 13
  link: {rate: 1Gbps, delay: 20us}
switch:
  lossy_limit: 32kB
tcp:
  min_timeout: 200ms

jobs:
  read:
    kind: incast
    transport: tcp
    class: default
    target: h0
    sources: [h1, h2]
    size: 256kB
    warm_up: 1    # the first read has the handshake and slow start
    repeat: 5

variants:
  2 servers: {}
  12 servers:
    jobs.read.sources: &twelve [h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11, h12]
  12, big buffer:
    jobs.read.sources: *twelve
    switch.lossy_limit: 512kB
  48, big buffer:
    topology.hosts_per_leaf: 49
    jobs.read.sources: [h1, h2, h3, h4, h5, h6, h7, h8, h9, h10, h11, h12, h13, h14, h15, h16,
                        h17, h18, h19, h20, h21, h22, h23, h24, h25, h26, h27, h28, h29, h30, h31,
                        h32, h33, h34, h35, h36, h37, h38, h39, h40, h41, h42, h43, h44, h45, h46,
                        h47, h48]
    switch.lossy_limit: 512kB
