"""Derived files, which can be deleted at any time because they can be built again."""
