"""Runs a plan: the engines, and what they share."""
