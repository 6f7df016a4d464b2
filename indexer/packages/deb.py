"""Reads Debian packages, and opkg's .ipk packages, which have the same parts.

    package  '!<arch>\\n', then the ar members debian-binary, control.tar[.*] and data.tar[.*]
    member   name:16 mtime:12 uid:6 gid:6 mode:8 size:10 '`\\n', all text; data padded to 2

OpenWrt wraps those three members in a tar.gz instead of ar.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from indexer.base.errors import MalformedError
from indexer.packages.budget import Budget
from indexer.packages.compression import open_payload
from indexer.packages.entry import ArchiveEntry
from indexer.packages.stream import Chunk, Stream
from indexer.packages.tar import read_tar

_AR_MAGIC = b"!<arch>\n"
# The first member's name tells a package from a static library.
MAGIC = _AR_MAGIC + b"debian-binary"

_WHAT = "deb package"
_DATA = re.compile(r"/data\.tar(\.\w+)?")
_METADATA = re.compile(r"/debian-binary|/control\.tar(\.\w+)?")


def read_deb(source: Stream, budget: Budget) -> Iterator[ArchiveEntry]:
    """The files that the package installs."""
    source.read(len(_AR_MAGIC), _WHAT)
    has_data = False
    while source.peek(1):
        header = source.read(60, _WHAT)
        name, size = header[:16].rstrip(b" /"), header[48:58].strip()
        if not header.endswith(b"`\n") or not size.isdigit():
            raise MalformedError(f"{_WHAT} is damaged: an ar header is invalid")
        end = source.position + int(size)
        budget.add_member()
        if has_data:
            pass  # deb(5): whatever follows the data is to be ignored
        elif name == b"debian-binary" and source.peek(2) != b"2.":
            raise MalformedError(f"{_WHAT} is not of format version 2")
        elif name.startswith(b"data.tar"):
            has_data = True
            yield from _read_data(source.take(int(size), _WHAT), budget)
        source.skip_to(end, _WHAT)
        source.read_up_to(int(size) % 2)
    if not has_data:
        raise MalformedError(f"{_WHAT} has no data.tar")


def read_tar_or_ipk(source: Stream, name: str, budget: Budget) -> Iterator[ArchiveEntry]:
    """The files of a tar archive or, if that is an ipk's wrapper, the files that it installs."""
    entries = read_tar(source, budget)
    first = next(entries, None)
    if first is None:
        return
    entries = itertools.chain([first], entries)
    # data.tar.gz alone is too common a name to go by.
    if _METADATA.fullmatch(first.name) or (name.endswith(".ipk") and _DATA.fullmatch(first.name)):
        yield from _unwrap_ipk(entries, budget)
    else:
        yield from entries


def _unwrap_ipk(entries: Iterator[ArchiveEntry], budget: Budget) -> Iterator[ArchiveEntry]:
    has_data = False
    for entry in entries:
        if _DATA.fullmatch(entry.name):
            has_data = True
            yield from _read_data(entry.chunks, budget)
        elif not _METADATA.fullmatch(entry.name):
            yield entry
    if not has_data:
        raise MalformedError("ipk package has no data.tar")


def _read_data(chunks: Iterable[Chunk], budget: Budget) -> Iterator[ArchiveEntry]:
    with open_payload(Stream(chunks), budget) as payload:
        yield from read_tar(payload, budget)
