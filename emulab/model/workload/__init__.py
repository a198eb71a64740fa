"""Jobs as graphs of operations, and the readers of outside formats."""
