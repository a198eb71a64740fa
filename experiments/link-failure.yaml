format: 1
name: link-failure
description: >
  What does a failed link cost an AllReduce? Every step of the ring crosses the spines. After 3 ms
  one of a leaf's four uplinks goes down, and 100 us later the controller reroutes.

# A sender learns of a loss from the next packet that gets through. If the link swallowed the end of
# a message there is none, and the whole ring waits for the timeout.

topology: non-blocking-8
controller:
  load_balancing: pinned
  detection: 100us
nic:
  timeout: 1ms

jobs:
  sync:
    kind: collective
    hosts: [h0, h4, h1, h5, h2, h6, h3, h7]
    size: 8MiB
    repeat: 8

events:
  - {at: 3ms, kind: down, link: [leaf0, spine0]}

variants:
  healthy: {events: null}
  link-down: {}
  spine-flaps:
    events: [{at: 3ms, kind: flap, switch: spine0, duration: 1ms, every: 4ms, count: 2}]
  link-slows:
    events: [{at: 3ms, kind: slow, link: [leaf0, spine0], rate: 25Gbps, duration: 5ms}]
