"""Turns the name that a linker sees into the name in the source."""

from indexer.tables.demangle.namer import Dialect, FunctionName, Namer, find_dialect

__all__ = ["Dialect", "FunctionName", "Namer", "find_dialect"]
