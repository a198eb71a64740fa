"""A run's figures for Prometheus, while it lasts."""
