format: 1
name: link-tiers
description: >
  Which link rate does a job need? Three jobs run on hosts of their own at 1 to 800 Gb/s: a light one
  that also reads its data, a heavy one, and an AllReduce of 4 KiB.

# What decides is the bytes for each millisecond of compute, and these are assumptions:
#  - light has 1 MB of gradients and 0.28 MB of data, like ResNet-50 with 256 images in 100 ms;
#  - heavy has 20 MB of gradients, like a model of 8B parameters with 8,192 tokens in 0.8 s.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 14}
classes:
  rdma: {ecn: false}      # PFC only, so that the rate alone differs
  storage: {ecn: false}
nic: {timeout: 4s}        # at 1 Gb/s, a queue outlasts the usual one

jobs:
  light: {kind: training, hosts: [h0-h3], steps: 5, compute: 8ms, gradients: 8MB, bucket: 2MB}
  data: {kind: loader, of: light, targets: [h4, h5], size_per_rank: 2.2MB}
  heavy: {kind: training, hosts: [h6-h9], steps: 1, compute: 1ms, gradients: 20MB, bucket: 5MB}
  small: {kind: collective, hosts: [h10-h13], size: 4KiB}

figures:
  light job, GPU busy in the median step (%): 100 * 8000 / median(jobs.light.step_us)
  heavy job, GPU busy (%): 100 * jobs.heavy.gpu_busy
  AllReduce of 4 KiB (us): jobs.small.time_us[0]

variants:
  1g: {topology.link.rate: 1Gbps}
  10g: {topology.link.rate: 10Gbps}
  100g: {topology.link.rate: 100Gbps}
  200g: {topology.link.rate: 200Gbps}
  400g: {topology.link.rate: 400Gbps}
  800g: {topology.link.rate: 800Gbps}
