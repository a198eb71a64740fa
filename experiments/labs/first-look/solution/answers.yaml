round_trip: 100us
throughput: 9.4Gbps
udp_port: 4791
dscp: 26
data_packets: 16
