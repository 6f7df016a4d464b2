"""Supervised worker processes, and how they are shared out among those who ask."""
