# Advice on rack, hashed. Best, and needs no new hardware: pinned.
# Remedy: paths that the controller spreads evenly.
# New hardware: none.
# Confirmed on the fresh seed 4: time of the last flow 168 us against 742 us. That wins back 99.8%
#     of the time above the lower bound of 167 us.
# These keys were changed:
#   controller.load_balancing: pinned
format: 1
name: rack
description: Four flows are hashed over four spines.
topology: {leaves: 2, spines: 4, hosts_per_leaf: 4}
switch: {buffer: 8MiB}
jobs:
  shift:
    kind: flows
    flows:
    - {src: h0, dst: h4, size: 2MB}
    - {src: h1, dst: h5, size: 2MB}
    - {src: h2, dst: h6, size: 2MB}
    - {src: h3, dst: h7, size: 2MB}
figures: {last flow (us): max(jobs.shift.flows.fct_us)}
controller: {load_balancing: pinned}
