"""Tests that start a Mininet lab, which needs root."""
