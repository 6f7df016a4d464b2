"""Measures symserver beside its peers, on real Debian packages: `python -m benchmarks --help`."""
