"""Reads a core file, and writes the stack of each of its threads."""
