# Five hosts on one switch, at 100 Gb/s.
kind: leaf-spine
leaves: 1
spines: 0
hosts_per_leaf: 5
link: {rate: 100Gbps, delay: 1us}
