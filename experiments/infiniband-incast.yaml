format: 1
name: infiniband-incast
description: >
  How do credits and pauses each carry an incast? Eight hosts send 10 MB each to a ninth, through
  one switch at 100 Gb/s. With the link always full, that takes 6,528 us.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 9}

jobs:
  burst:
    kind: incast
    sources: [h0, h1, h2, h3, h4, h5, h6, h7]
    target: h8
    size: 10MB

variants:
  roce: {}
  infiniband: {networks.compute.type: infiniband}
  with-its-law:    # shorter queues, which spare other traffic, for a little of the link
    networks.compute: {type: infiniband, congestion_control: infiniband}
