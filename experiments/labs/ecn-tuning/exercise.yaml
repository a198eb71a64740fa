title: Tune ECN for a short queue and a full link
number: 6

may_change:
  classes.rdma.ecn.kmin: any
  classes.rdma.ecn.kmax: any
  classes.rdma.ecn.pmax: any
references:
  idle: {jobs.bulk: null}

goals:
  - goal: The probe's median round trip, over that on an idle fabric
    figure: median(yours.jobs.probe.rtt_us) / median(idle.jobs.probe.rtt_us)
    at_most: 2
    otherwise: The probe still waits behind a standing queue. The senders hear of it too late.
  - goal: The bulk flows' goodput, as a share of the link
    figure: yours.jobs.bulk.goodput_Gbps / max(yours.links.rate_Gbps)
    at_least: 0.9
    otherwise: The queue runs dry. The senders are told to slow down before there is any need.
