"""Fills the store: walks trees, skips what is unchanged, and ingests the rest in workers."""
