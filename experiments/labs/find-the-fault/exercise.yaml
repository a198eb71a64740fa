title: Find the bad cable in a fabric that reports no fault
number: 7

may_change:
  events.0.link: any
hidden:
  topology.links: [{between: [leaf2, spine1], loss: 2%}]

goals:
  - goal: Packets sent again
    figure: yours.totals.retransmitted_packets
    at_most: 0
    otherwise: >
      The bad cable is still in service. Run connections.py on this check's result.json, and look
      for the link that all the connections with NAKs have in common.
  - goal: Packets lost
    figure: yours.totals.drops
    at_most: 0
    otherwise: No switch has a full buffer, so it is a cable that loses them.
