format: 1
name: packet-loss
description: >
  What does packet loss cost a job of the size of GPT-3? Its gradient buckets and pipeline sends cross
  a 400 Gb/s path that loses 0.1% or 1% of all packets, at two retransmission timeouts, and its step
  is projected from their times.

# Shrinking the job would falsify this, so the transfers have their real sizes and times, and the
# step is projected from them. The job is an assumption: GPT-3 175B on 512 H100s at 50% efficiency,
# 8 x 8 x 8 ways parallel, with 1,536 sequences. A GPU then computes for 13.4 s in each step, reduces
# 209 buckets of 25 MiB among its 8 replicas, and waits for 398 pipeline sends of 6.3 MB. None of
# that is taken to hide behind compute, so the projected cost is an upper bound.
#
# At 0.1% the cost lies in a few timeouts, so the seeds differ widely.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 10, link: {rate: 400Gbps}}
clock: {train: 16KiB}
seeds: 3

jobs:
  bucket: {kind: collective, hosts: [h0-h7], size: 25MiB, repeat: 8}
  stage: {kind: incast, sources: [h8], target: h9, size: 6.3MB, repeat: 60}

figures:
  projected compute share (%): >
    100 * 13.4e6 / (13.4e6 + 209 * mean(jobs.bucket.time_us) + 398 * mean(jobs.stage.time_us))
  mean AllReduce (ms): mean(jobs.bucket.time_us) / 1000
  timeouts in an AllReduce: sum(jobs.bucket.connections.timeouts) / count(jobs.bucket.time_us)

variants:   # a path has two links
  none: {seeds: 1, jobs.bucket.repeat: 1, jobs.stage.repeat: 1}
  0.1%, 67 ms: {topology.link.loss: 0.05%, jobs.bucket.repeat: 30, jobs.stage.repeat: 200}
  0.1%, 1 ms: {topology.link.loss: 0.05%, nic.timeout: 1ms}
  1%, 67 ms: {topology.link.loss: 0.5%, jobs.bucket.repeat: 2, jobs.stage.repeat: 20}
  1%, 1 ms: {topology.link.loss: 0.5%, jobs.bucket.repeat: 2, jobs.stage.repeat: 20, nic.timeout: 1ms}
