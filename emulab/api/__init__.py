"""The Python API. `emulab` exports its names, and docs/python.md describes them."""
