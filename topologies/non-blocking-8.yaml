# Eight hosts on two leaves, with as much uplink as host bandwidth, at 100 Gb/s.
kind: leaf-spine
leaves: 2
spines: 4
hosts_per_leaf: 4
link: {rate: 100Gbps, delay: 1us}
