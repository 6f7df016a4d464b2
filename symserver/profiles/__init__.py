"""Profiles: perf.data, `perf script` text and pprof in; folded stacks, SVG, pprof, a table out.

A reader counts equal stacks into a `model.Profile`, `resolve` names its sites, a writer prints it.
"""
