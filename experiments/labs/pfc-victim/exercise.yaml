title: Free a flow from pauses that were meant for others
number: 5

may_change:
  jobs.victim.class: {one_of: [rdma, urgent]}
  classes.urgent.dscp: any
  classes.urgent.pfc_priority: any
  classes.urgent.weight: any
  classes.urgent.strict: any
  classes.urgent.ecn: any
  classes.urgent.pfc: {one_of: [true]}

goals:
  - goal: The victim's time, over its time alone
    figure: max(yours.jobs.victim.flows.slowdown)
    at_most: 1.3
    otherwise: >
      The victim still waits with the incast. A pause stops one priority of a link, whoever is
      sending in it.
  - goal: Packets dropped
    figure: yours.totals.drops
    at_most: 0
    otherwise: The fabric must stay lossless.
