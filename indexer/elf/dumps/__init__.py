"""What a core file holds: its notes, the process's memory, and the libraries that were loaded."""
