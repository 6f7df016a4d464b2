"""Answers from the ELF files on this machine that a command was pointed at."""
