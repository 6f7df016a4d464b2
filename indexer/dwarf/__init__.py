"""DWARF 2 to 5 over section bytes, one module for each concept. Nothing here opens a file.

From the bottom: `forms` and `abbrev` say how an entry is laid out, `unit` reads a unit's entries,
`ranges` and `lines` decode what they point to, `scopes` finds functions and inlined calls, and
`info` is the directory of units through which `names` follows references.
"""
