"""Runs a plan on a lab: the event loop, the record of what happened, and the verdict."""
