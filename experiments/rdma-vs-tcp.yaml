format: 1
name: rdma-vs-tcp
description: >
  Does GPUDirect Storage feed GPUs that NFS over TCP cannot? On 200 Gb/s links, two GPUs each read
  8 MB for every millisecond of compute, and a third node reads as fast as it can.

# The ceiling of 5 GB/s on what a CPU copies is an assumption, and not a finding. The variant without
# it shows what TCP itself costs on this network.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 6, link: {rate: 200Gbps}}
tcp: {mtu: 9000}
host:
  cpu_bounce: {rate: 5GB/s, cores: 8}
storage:
  data: {protocol: gds, targets: [h2, h3]}
  scratch: {protocol: gds, targets: [h5]}

jobs:
  train: {kind: training, hosts: [h0, h1], steps: 5, compute: 1ms, gradients: 256KiB}
  feed: {kind: loader, of: train, storage: data, size_per_rank: 8MB}
  bench: {kind: storage-bench, hosts: [h4], storage: scratch, op: read, size: 32MiB}

figures:
  one node reads (GB/s): jobs.bench.goodput_Gbps / 8
  GPU busy in the median step (%): 100 * 1000 / median(jobs.train.step_us)

variants:
  nfs: {storage.data.protocol: nfs, storage.scratch.protocol: nfs}
  nfs, no ceiling: {storage.data.protocol: nfs, storage.scratch.protocol: nfs, host: null}
  gds: {}
