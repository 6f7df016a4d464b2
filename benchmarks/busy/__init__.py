"""A server that has other work to do at the same time."""
