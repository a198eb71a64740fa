"""A scenario as the configuration of real switches, NICs and NCCL."""
