"""What every other layer stands on: errors, limits, byte access, arrays, worker processes."""
