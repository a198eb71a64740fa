format: 1
name: data-loader
description: >
  Do a loader's bursts delay the exchange of gradients, and what does protecting it cost the reads?
  Four GPUs each fetch four batches of 4 MiB at a time, over the links that their AllReduce uses.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 8}
seeds: 3

jobs:
  train: {kind: training, hosts: [h0-h3], steps: 10, compute: 400us, gradients: 6MiB}
  feed: {kind: loader, of: train, targets: [h4-h7], size_per_rank: 4MiB, prefetch: 8, burst: 4}

figures:
  worst AllReduce (us): max(jobs.train.collectives.time_us)
  slowest batch (us): max(jobs.feed.time_us)
  GPU busy (%): 100 * jobs.train.gpu_busy

variants:
  no-loader: {jobs.feed: null}
  one-class: {jobs.feed.class: rdma}
  equal-weights: {classes.storage.weight: 50}
  90 to 10: {classes.rdma.weight: 90, classes.storage.weight: 10}
