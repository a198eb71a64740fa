format: 1
name: misconfiguration
description: >
  What does one wrong setting cost? Four GPUs each write a checkpoint of 4 MiB to one target and wait
  for it, through a switch with 4 MiB of buffer. Each variant has one fault, which `plan` names.

# A fault that lets no run finish: --variant right --set switch.mtu=1500

topology: one-switch
switch: {buffer: 4MiB}
seeds: 3

jobs:
  train: {kind: training, hosts: [h0-h3], steps: 2, compute: 500us, gradients: 1MiB}
  save: {kind: checkpoint, of: train, targets: [h4], size_per_rank: 4MiB, at_step: 1, mode: blocking}

figures:
  checkpoint time (ms): jobs.save.checkpoint_us[0] / 1000
  drops: totals.drops
  pauses: totals.pfc_pauses

variants:
  right: {}
  no-pfc: {classes.storage.pfc: false}
  wrong-dscp: {classes.storage.switch_dscp: 32}
  short-headroom: {switch.headroom: 8kB}
  late-ecn: {classes.storage.ecn: {kmin: 2MB, kmax: 3MB}}
