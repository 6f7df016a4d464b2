"""The variables that are in scope at an address, with their types and locations."""
