"""Wires a running server together, and owns what it does on a schedule."""
