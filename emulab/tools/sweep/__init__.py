"""A grid of settings, variants and seeds: checked, run on many labs, and kept point by point."""
