# Four servers of 8 GPUs with NVLink, rail-optimised, with a 400 Gb/s NIC for each GPU.
kind: rail
servers: 4
gpus_per_server: 8
spines: 4
link: {rate: 400Gbps, delay: 1us}
