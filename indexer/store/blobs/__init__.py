"""The original files, compressed, in a directory or in a bucket."""
