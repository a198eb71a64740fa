"""The eBPF switch, the packet pump and the tc trees, with their Python bindings."""
