"""Crash text in; the same text with its frames resolved out."""
