"""What a release promises: its stores open, its interface stays, and its tables keep their meaning.

The files in `recorded/` are written by `python -m tests.promises.record`.
"""
