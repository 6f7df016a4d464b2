"""The process that a trace, profile or core came from: its modules and their builds."""
