"""Reads source files from disk. DWARF can name any path, so only those under a root are opened."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from indexer.base.limits import Limits
from indexer.dwarf.files import normalise
from indexer.inputs.options import ScanOptions


class SourceFile(NamedTuple):
    content: bytes
    path: str
    mtime: int


def mapped_paths(name: bytes, maps: Iterable[tuple[str, str]]) -> Iterator[bytes]:
    """Yields the normalised name as rewritten by each of the `source_maps` that matches it."""
    for text, target in maps:
        prefix = normalise(os.fsencode(text))
        if prefix == b"." and not name.startswith(b"/"):
            yield normalise(os.fsencode(target) + b"/" + name)
        elif name.startswith(prefix.rstrip(b"/") + b"/"):
            yield normalise(os.fsencode(target) + b"/" + name[len(prefix) :])


def has_md5(content: bytes, md5: bytes) -> bool:
    return hashlib.md5(content, usedforsecurity=False).digest() == md5


class SourceTree:
    def __init__(
        self,
        directories: Iterable[str],
        options: ScanOptions,
        limits: Limits,
        forbidden: Iterable[str] = (),
    ) -> None:
        """The roots are `directories`, the source roots and the maps' targets."""
        roots = [*directories, *options.source_roots, *(to for _, to in options.source_maps)]
        self._roots = tuple(os.path.join(os.path.realpath(root), "") for root in roots)
        self._forbidden = tuple(forbidden)
        self._options = options
        self._largest = limits.max_source_size

    def read(self, name: bytes, md5: bytes, built_ns: int | None) -> SourceFile | None:
        """Reads the source only if it is the text that was compiled: it must have the MD5 from the
        DWARF or, if the DWARF has none, be no newer than the build."""
        elsewhere = list(mapped_paths(name, self._options.source_maps))
        if not name.startswith(b"/"):
            elsewhere += [os.fsencode(root) + b"/" + name for root in self._options.source_roots]
        # A file found through a map or a root is a checkout or a copy, so its time is not checked.
        places = [(path, None) for path in elsewhere] + [(name, built_ns)] * name.startswith(b"/")
        for path, deadline in places:
            try:
                file = self._read(os.fsdecode(path), None if md5 else deadline)
            except (OSError, ValueError):
                continue
            if file is not None and (not md5 or has_md5(file.content, md5)):
                return file
        return None

    def _is_allowed(self, real_path: str) -> bool:
        if any(rule.search(real_path) for rule in self._options.exclude):
            return False
        return real_path.startswith(self._roots) and not real_path.startswith(self._forbidden)

    def _read(self, path: str, deadline: int | None) -> SourceFile | None:
        # O_PATH pins the file without opening it for reading. The checks and the read then concern
        # the same file, even if a link is changed in between.
        handle = os.open(path, os.O_PATH)
        try:
            same_file = f"/proc/self/fd/{handle}"
            real_path = os.readlink(same_file)
            before = os.fstat(handle)
            if not self._is_allowed(real_path) or not stat.S_ISREG(before.st_mode):
                return None
            if before.st_size > self._largest or before.st_mtime_ns > (deadline or 1 << 63):
                return None
            with open(same_file, "rb") as file:
                content = file.read(before.st_size + 1)
            if len(content) != before.st_size or os.fstat(handle).st_mtime_ns != before.st_mtime_ns:
                return None
            return SourceFile(content, real_path, int(before.st_mtime))
        finally:
            os.close(handle)
