"""The result file: its format, its figures of merit, and its folder."""
