"""Reads the profiles that `formats` lists, and writes folded stacks, SVG, pprof or a table.

A reader counts equal stacks into a `model.Profile`, `resolve` names its addresses, and a writer
prints it.
"""
