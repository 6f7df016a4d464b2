"""Checks a store, and copies it to other backends."""
