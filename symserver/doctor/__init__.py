"""Why a file or a process would show up as hex, and the fix. Nothing here writes or runs."""
