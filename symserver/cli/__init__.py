"""The commands, and the reading of flags, variables and the configuration file."""
