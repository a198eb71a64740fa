format: 1
name: checkpoint-storm
description: >
  What does a checkpoint do to AllReduce, and what cures it? Eight GPUs train on a 100 Gb/s
  leaf-spine. After the fourth step each writes a checkpoint to the storage host on the other leaf,
  while training goes on.

# The size of the effect depends on these settings:
#  - Each rank writes across the spines, four to one storage host. That incast backs up into the
#    uplinks that the ring crosses too. With `targets: [h4, h9]` the writes stay on their leaf.
#  - Paths are pinned evenly over the spines, so that no variant wins or loses by a lucky hash.
#  - The weights are 90 to 10. With weights nearer each other, `qos` protects less.
#  - The timeout is 1 ms. At the default 67 ms, `lossy` would measure little but the timeout.
#    Timeouts so short come many in a row, so the usual limit of 7 retries is lifted.
#  - The buffer is 32 MiB. It sets how long a queue AllReduce waits behind in a shared class.
#  - One checkpoint falls into twelve short steps, so the share of GPU time lost is far larger than
#    in a job that checkpoints every half hour. Compare the worst steps.

topology:
  kind: leaf-spine
  leaves: 2
  spines: 2
  hosts_per_leaf: 5   # four GPU hosts and one storage host
  link: {rate: 100Gbps, delay: 1us}
switch:
  buffer: 32MiB
controller:
  load_balancing: pinned
classes:
  rdma: {weight: 90}
  storage: {weight: 10}
nic:
  timeout: 1ms
  retries: 100

jobs:
  train:
    kind: training
    hosts: [h0, h1, h2, h3, h5, h6, h7, h8]
    steps: 12
    compute: 300us
    gradients: 4MiB
  save:
    kind: checkpoint
    of: train
    targets: [h9, h4]   # the first four ranks write to h9, the others to h4
    size_per_rank: 8MiB
    at_step: 4
    mode: background
    class: storage

figures:
  worst step (us): max(jobs.train.step_us)
  GPU busy (%): 100 * jobs.train.gpu_busy
  checkpoint time (us): jobs.save.checkpoint_us[0]

variants:
  alone:        # no checkpoint
    jobs.save: null
  lossy:        # one shared class, with no PFC or ECN
    jobs.save.class: rdma
    classes.rdma.pfc: false
    classes.rdma.ecn: false
  pfc-only:     # one shared lossless class, with no congestion control
    jobs.save.class: rdma
    classes.rdma.ecn: false
  qos: {}       # a weighted class each, with PFC, ECN and DCQCN
  dedicated:    # a second NIC in every host, and a second fabric like the first
    networks.storage: {}
    jobs.save.network: storage
