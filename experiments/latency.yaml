format: 1
name: latency
description: >
  What does latency cost a job of the size of GPT-3? Its gradient buckets and pipeline sends cross a
  400 Gb/s path with 10 us to 1 ms of queueing delay, and its step is projected from their times.

# Shrinking the job would falsify this, so the transfers have their real sizes and times, and the
# step is projected from them. The job is an assumption: GPT-3 175B on 512 H100s at 50% efficiency,
# 8 x 8 x 8 ways parallel, with 1,536 sequences. A GPU then computes for 13.4 s in each step, reduces
# 209 buckets of 25 MiB among its 8 replicas, and waits for 398 pipeline sends of 6.3 MB. None of
# that is taken to hide behind compute, so the projected cost is an upper bound.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 10, link: {rate: 400Gbps}}

jobs:
  bucket: {kind: collective, hosts: [h0-h7], size: 25MiB}
  stage: {kind: incast, sources: [h8], target: h9, size: 6.3MB}

figures:
  projected compute share (%): >
    100 * 13.4e6 / (13.4e6 + 209 * mean(jobs.bucket.time_us) + 398 * mean(jobs.stage.time_us))
  mean AllReduce (ms): mean(jobs.bucket.time_us) / 1000
  resent packets: totals.retransmitted_packets

variants:   # a path has two links
  10us: {topology.link.extra_delay: 5us}
  100us: {topology.link.extra_delay: 50us}
  1ms: {topology.link.extra_delay: 500us}
  1ms, short timeout: {topology.link.extra_delay: 500us, nic.timeout: 1ms}    # the default is 67 ms
  1ms, fewer rounds: {topology.link.extra_delay: 500us, jobs.bucket.algorithm: halving-doubling}
