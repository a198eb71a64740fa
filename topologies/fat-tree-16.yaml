# Sixteen hosts on a three-tier fat tree of 4-port switches, at 100 Gb/s.
kind: fat-tree
pods: 4
leaves_per_pod: 2
spines_per_pod: 2
cores: 4
hosts_per_leaf: 2
link: {rate: 100Gbps, delay: 1us}
