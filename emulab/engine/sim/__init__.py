"""The sim engine: the same switch and NIC in one ordinary process."""
