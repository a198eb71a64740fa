# Four switches in a 2 x 2 mesh, with two hosts each, at 100 Gb/s.
kind: graph
hosts: 8
switches: [s0, s1, s2, s3]
link: {rate: 100Gbps, delay: 1us}
links:
  - between: [h0, s0]
  - between: [h1, s0]
  - between: [h2, s1]
  - between: [h3, s1]
  - between: [h4, s2]
  - between: [h5, s2]
  - between: [h6, s3]
  - between: [h7, s3]
  - between: [s0, s1]
  - between: [s1, s2]
  - between: [s2, s3]
  - between: [s3, s0]
