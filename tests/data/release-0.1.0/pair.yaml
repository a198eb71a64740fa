topology: {leaves: 2, spines: 2, hosts_per_leaf: 3, link: {rate: 25Gbps}}
switch: {buffer: 4MiB}
controller: {load_balancing: pinned}
jobs:
  train: {kind: training, hosts: [h0, h3], steps: 3, compute: 300us, gradients: 1MiB}
  save: {kind: checkpoint, of: train, targets: [h5], size_per_rank: 1MiB, at_step: 1}
