format: 1
name: jumbo-frames
description: >
  How much storage throughput does an MTU of 9,000 add over 1,500? One node writes over a 100 Gb/s
  link, by RDMA and by NFS over TCP.

# This measures the headers' share of the wire. A real CPU's cost for each packet is not modelled.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 2}
storage:
  scratch: {targets: [h1]}

jobs:
  bench: {kind: storage-bench, hosts: [h0], storage: scratch, size: 16MB, repeat: 2}

figures:    # the first file has TCP's slow start
  rate of the second file (Gb/s): 16e6 * 8 / jobs.bench.time_us[1] / 1000
  data packets: totals.data_packets

variants:
  rdma-1500: {networks.compute.mtu: 1500}
  rdma-9000: {networks.compute.mtu: 9000}
  nfs-1500: {networks.compute.mtu: 1500, storage.scratch.protocol: nfs}
  nfs-9000: {networks.compute.mtu: 9000, storage.scratch.protocol: nfs}
