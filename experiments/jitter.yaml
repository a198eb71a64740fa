format: 1
name: jitter
description: >
  Does jitter on one link slow a whole ring? Eight GPUs reduce 2 MiB, while each packet on one link,
  or on all, waits a further random time.

topology: {leaves: 1, spines: 0, hosts_per_leaf: 8}
seeds: 3

jobs:
  sync: {kind: collective, hosts: [h0-h7], size: 2MiB, repeat: 5}

figures:
  median AllReduce (us): median(jobs.sync.time_us)
  worst less best (us): jobs.sync.jitter.spread_us

variants:
  none: {}
  one link, 20us: {topology.links: [{between: [h3, leaf0], jitter: 20us}]}
  one link, 100us: {topology.links: [{between: [h3, leaf0], jitter: 100us}]}
  all links, 100us: {topology.link.jitter: 100us}
