title: Speed AllReduce up on an oversubscribed fabric
number: 2

may_change:
  jobs.sync.hosts: {reorder: true}
references:
  non_blocking: {topology.uplink.rate: 400Gbps}

goals:
  - goal: The oversubscription of a leaf
    answer: oversubscription
    figure: yours.scenario.topology.hosts_per_leaf / yours.scenario.topology.spines
    otherwise: Divide what a leaf's hosts can send by what its uplinks can carry.
  - goal: The AllReduce's time, over that on a non-blocking fabric
    figure: yours.jobs.sync.duration_us / non_blocking.jobs.sync.duration_us
    at_most: 1.3
    otherwise: Several hops of the ring still share an uplink. Count those that leave each leaf.
