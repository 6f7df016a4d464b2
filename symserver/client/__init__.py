"""Asks a symserver over HTTP."""
