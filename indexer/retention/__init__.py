"""Chooses the builds that are no longer worth keeping, and deletes them."""
