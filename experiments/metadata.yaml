format: 1
name: metadata
description: >
  What does one metadata server cost when hundreds of ranks open their files at once? Each rank
  opens a file, locks it, writes 64 KiB and closes it.

# The service times are assumptions.

topology: {leaves: 8, spines: 2, hosts_per_leaf: 27, uplink: {rate: 1600Gbps}}
storage:
  scratch:
    targets: [h200-h207]
    stripe_count: 1
    metadata: {servers: [h208], open: 100us, close: 50us, lock: 20us}

jobs:
  write: {kind: storage-bench, storage: scratch, hosts: [h0-h199], size: 64KiB}

figures:
  time until all have written (ms): jobs.write.time_us[0] / 1000
  of that, the longest wait for metadata (ms): jobs.write.metadata_wait_us / 1000

variants:
  25 ranks: {jobs.write.hosts: [h0-h24]}
  200 ranks: {}
  200 ranks, 8 servers: {storage.scratch.metadata.servers: [h208-h215]}
