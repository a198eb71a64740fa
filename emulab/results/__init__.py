"""The result file: its format, its metrics, and its folder."""
