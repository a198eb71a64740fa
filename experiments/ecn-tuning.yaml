format: 1
name: ecn-tuning
description: >
  Can a controller find better ECN thresholds during a run? Four flows share a port with a probe.
  The app ecn_tuner reads the queues every 100 us, and marks sooner where one stands.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 6}
nic:
  congestion_control: dctcp

jobs:
  bulk: {kind: incast, sources: [h0, h1, h2, h3], target: h5, size: 20MB}
  probe: {kind: probe, src: h4, dst: h5, every: 50us, count: 100, start: 1ms}

variants:
  static: {}
  tuned: {controller.apps: [routing, qos, ecn_tuner]}
