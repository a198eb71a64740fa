"""Scenario files: their schema, variants, overrides and error messages."""
