"""One module for each command. Each parses its arguments, calls a lower layer and prints."""
