"""From registers, stack bytes and call frame information to return addresses."""
