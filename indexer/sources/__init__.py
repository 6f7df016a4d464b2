"""Finds the source files that a build's DWARF names, on disk and in packages."""
