"""Streamed readers for packages, archives and compressed files. Start at `unpack`.

walk         descends through containers, and decides whose fault an error is
formats      recognises a container by its first bytes, and what a file name promises
unopened     recognises the containers that none of these can open
deb, rpm, cpio, tar, zip
             one format each: a stream goes in, and an `ArchiveEntry` comes out for each file
layer        reads a container image's layer, and works out what it hides of those below
metadata     reads a package's name and version
compression  picks a decoder: `decoders` (gzip, bzip2, lzma), `xz` or `zstd`
lz4          adds lz4 to those, for cores and for repositories' lists
source_packages
             unpacks a source package into the tree that its build starts from
budget       limits the total work of unpacking one file
stream       the forward-only byte stream that all of them read
"""

from indexer.packages.visitor import PackageMember, Visitor
from indexer.packages.walk import unpack

__all__ = ["PackageMember", "Visitor", "unpack"]
