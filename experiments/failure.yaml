format: 1
name: failure
description: >
  How long does one failed link or node stall a whole job? Four GPUs take ten steps of 1.3 ms. Either
  an uplink goes down in the middle of an AllReduce, or a node dies and a spare takes its place.

# The times to detect a failure and to restart are assumptions, and far shorter than most real ones.
# A link that swallows the last packets of an AllReduce leaves nothing to reveal the loss, and the job
# waits for the NIC's timeout of 67 ms.

topology: {leaves: 2, spines: 2, hosts_per_leaf: 3, uplink: {rate: 200Gbps}}
controller: {load_balancing: pinned}

jobs:
  train: {kind: training, hosts: [h0, h3, h1, h4], steps: 10, compute: 1ms, gradients: 2MiB}
  save: {kind: checkpoint, of: train, targets: [h5], size_per_rank: 1MiB, at_step: 4, mode: blocking}

figures:
  time of the job (ms): jobs.train.duration_us / 1000
  GPU busy (%): 100 * jobs.train.gpu_busy

variants:
  healthy: {}
  link: {events: &early [{at: 2.4ms, kind: down, link: [leaf0, spine0]}]}
  link, slow reroute: {events: *early, controller.detection: 150ms}
  link, last packets: {events: &late [{at: 2.5ms, kind: down, link: [leaf0, spine0]}]}
  same, 1 ms timeout: {events: *late, nic.timeout: 1ms}
  node, fast: {jobs.crash: {kind: failure, of: train, host: h1, at_step: 6, downtime: 5ms, spares: [h2]}}
  node, slow: {jobs.crash: {kind: failure, of: train, host: h1, at_step: 6, downtime: 200ms, spares: [h2]}}
