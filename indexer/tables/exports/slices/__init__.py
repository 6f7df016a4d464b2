"""Rewrites the units that cover some addresses into a small ELF file that stands alone.

Of each unit it keeps what symbolizers read: functions, inlined calls, and the line program.
"""
