"""The commands. Only they read configuration and wire the other packages together."""
