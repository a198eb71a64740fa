"""The Mininet engine: namespaces, Open vSwitch, tc and eBPF."""
