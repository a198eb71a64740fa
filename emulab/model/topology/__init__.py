"""The fabric as a graph: nodes, ports, addresses and paths."""
