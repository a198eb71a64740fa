title: Design a fabric to a budget of 32 switch ports
number: 8

may_change:
  topology.leaves: {at_most: 16}
  topology.hosts_per_leaf: {at_most: 16}
  topology.spines: {at_most: 8}
  topology.parallel: {at_most: 8}
references:
  one_switch: {topology.leaves: 1, topology.spines: 0, topology.hosts_per_leaf: 16}

goals:
  - goal: Switch ports in use
    figure: >
      2 * count(yours.links)
      - yours.scenario.topology.leaves * yours.scenario.topology.hosts_per_leaf
    at_most: 32
    otherwise: That is over the budget. A host takes one port, and a cable between switches two.
  - goal: Ports of the largest switch
    figure: most_repeats(yours.links.between)
    at_most: 12
    otherwise: The switches on sale have 12 ports, for hosts and uplinks together.
  - goal: The all-to-all's time, over that on one ideal switch
    figure: yours.jobs.experts.duration_us / one_switch.jobs.experts.duration_us
    at_most: 1.3
    otherwise: >
      The uplinks are still the bottleneck. Work out how much of a leaf's traffic leaves it, and
      how that changes with the leaf's size.
