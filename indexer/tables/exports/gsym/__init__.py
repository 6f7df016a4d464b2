"""Writes a build's frame tables and symbols as version 1 of LLVM's GSYM format."""
