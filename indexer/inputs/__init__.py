"""Where files come from, and the options that say which of them to read."""
