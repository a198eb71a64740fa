format: 1
name: async-checkpoint
description: >
  Does staging a checkpoint on local NVMe let training go on at once? Four GPUs each save 16 MiB to
  one storage target.

# The rates of the target's drives and of the local ones are assumptions.

topology: one-switch
host:
  nvme: {write: 5GB/s}
storage:
  scratch: {targets: [h4], device: {write: 4GB/s}}
seeds: 3

jobs:
  train: {kind: training, hosts: [h0-h3], steps: 22, compute: 1ms, gradients: 512KiB}
  save: {kind: checkpoint, of: train, storage: scratch, size_per_rank: 16MiB, at_step: 2}

figures:
  the GPUs wait (ms): jobs.save.stall_us[0] / 1000
  time of all steps (ms): sum(jobs.train.step_us) / 1000
  until the checkpoint is safe (ms): jobs.save.checkpoint_us[0] / 1000

variants:
  none: {jobs.save: null}
  blocking: {jobs.save.mode: blocking}
  staged: {jobs.save.mode: staged}
  four-drives: {jobs.save.mode: staged, host.nvme.write: 20GB/s}
