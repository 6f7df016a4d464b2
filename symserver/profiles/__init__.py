"""Reads perf.data, `perf script` text and pprof, and writes folded stacks, SVG, pprof or a table.

A reader counts equal stacks into a `model.Profile`, `resolve` names its addresses, and a writer
prints it.
"""
