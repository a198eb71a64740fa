# Sixteen hosts on two leaves, with a quarter as much uplink as host bandwidth.
kind: leaf-spine
leaves: 2
spines: 1
parallel: 2
hosts_per_leaf: 8
link: {rate: 100Gbps, delay: 1us}
