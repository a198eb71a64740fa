"""Reads the text files of other tools."""
