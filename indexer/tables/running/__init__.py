"""Has workers run the jobs of `jobs.py`: one at a time, in batches, or for a whole table."""
