"""Makes a compressed section readable in the middle, by dividing it into pages.

A page of a zlib stream is inflated from a checkpoint: the bit at which a deflate block starts, and
the 32 KiB of content before it. Any other page is a copy of the content, compressed on its own.
"""
