"""A packet-level emulator of AI-cluster networks, on Mininet."""

__version__ = "0.1.0"
