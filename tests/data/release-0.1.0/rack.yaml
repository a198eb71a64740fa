description: Four flows are hashed over four spines.
topology: {leaves: 2, spines: 4, hosts_per_leaf: 4}
switch: {buffer: 8MiB}
jobs:
  shift:
    kind: flows
    flows:
      - {src: h0, dst: h4, size: 2MB}
      - {src: h1, dst: h5, size: 2MB}
      - {src: h2, dst: h6, size: 2MB}
      - {src: h3, dst: h7, size: 2MB}
figures:
  last flow (us): max(jobs.shift.flows.fct_us)
variants:
  hashed: {}
  plug-in: {nic.congestion_control: {name: halve.py, floor: 20Gbps}, classes.rdma.ecn: {kmin: 20kB, kmax: 80kB}}
  app: {controller.apps: [routing, qos, reclassify.py]}
