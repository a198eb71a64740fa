format: 1
name: pfc-deadlock
description: >
  Can a lossless fabric stop for good? Five switches form a ring, and each host sends two switches
  on, so every buffer waits for the next. The first variant stalls, and the run exits with status 1.

topology:
  kind: graph
  hosts: 5
  switches: [s0, s1, s2, s3, s4]
  links:
    - between: [h0, s0]
    - between: [h1, s1]
    - between: [h2, s2]
    - between: [h3, s3]
    - between: [h4, s4]
    - between: [s0, s1]
    - between: [s1, s2]
    - between: [s2, s3]
    - between: [s3, s4]
    - between: [s4, s0]
switch:
  buffer: 4MiB
classes:
  rdma: {ecn: false}
nic:
  timeout: 2ms
  retries: 100

jobs:
  ring:
    kind: flows
    flows:
      - {src: h0, dst: h2, size: 5MB}
      - {src: h1, dst: h3, size: 5MB}
      - {src: h2, dst: h4, size: 5MB}
      - {src: h3, dst: h0, size: 5MB}
      - {src: h4, dst: h1, size: 5MB}

variants:
  deadlock: {}
  watchdog: {switch.watchdog: 500us}    # real ones wait for 100 ms or more
  dcqcn: {classes.rdma.ecn: {kmin: 50kB, kmax: 200kB}}
