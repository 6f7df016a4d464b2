"""Answers on more than one core, with extra processes that take only what is warm."""
