"""Call frame information: how to get from a frame's registers to its caller's."""
