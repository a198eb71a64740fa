"""The switch and the NIC in C, which both engines compile, and their Python bindings."""
