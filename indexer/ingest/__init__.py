"""Fills the store: skips what is unchanged, and has workers read and compress the rest."""
