"""Compares whole inline chains with llvm-symbolizer, and asks witnesses who is right."""
