"""Reads crash text, and writes the same text with its frames resolved."""
