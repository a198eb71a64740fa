# Give times and rates with a unit, such as 12us or 3.5Gbps.
round_trip:     # ping from h0 to h2, in emulated time
throughput:     # iperf3 from h0 to h2, in emulated time
udp_port:       # the destination port of the captured packets
dscp:           # of a data packet
data_packets:   # that carry the message
