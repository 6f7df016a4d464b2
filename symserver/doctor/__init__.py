"""Says why frames would show up as hex, and the fix. It writes no file and runs no program."""
