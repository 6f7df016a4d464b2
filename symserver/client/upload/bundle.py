"""Packs an ELF file with the sources that its DWARF names, as a tar that a server links up."""

import contextlib
import dataclasses
import io
import os
import tarfile
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from indexer.base.limits import Limits
from indexer.dwarf.info import DebugInfo
from indexer.elf.local import open_elf
from indexer.sources.tree import SourceTree
from indexer.tables.debug_file import DebugFile
from indexer.tables.source_names import read_source_names, source_key

SUFFIX = ".sources.tar"


class Bundle:
    """`paths` are the ELF file and, if it has one, its dwz file."""

    def __init__(self, paths: Sequence[str], tree: SourceTree, limits: Limits) -> None:
        self._paths = paths
        self._tree = tree
        self._names = _source_names(paths, limits)

    def count_sources(self) -> int:
        return sum(1 for _ in self._sources())

    def write(self, file: BinaryIO) -> None:
        with tarfile.open(fileobj=file, mode="w") as tar:
            for path in self._paths:
                with open(path, "rb") as elf:
                    status = os.fstat(elf.fileno())
                    tar.addfile(
                        _header(os.path.basename(path), status.st_size, status.st_mtime), elf
                    )
            for key, content, mtime in self._sources():
                tar.addfile(_header(key, len(content), mtime), io.BytesIO(content))
        file.flush()

    def _sources(self) -> Iterator[tuple[str, bytes, int]]:
        built_ns = os.stat(self._paths[0]).st_mtime_ns
        found = set()
        for name, md5 in self._names.items():
            key = source_key(name)
            if key not in found and (source := self._tree.read(name, md5, built_ns)):
                found.add(key)
                yield key, source.content, source.mtime


def _source_names(paths: Sequence[str], limits: Limits) -> dict[bytes, bytes]:
    with contextlib.ExitStack() as stack:
        own, *others = [DebugFile(stack.enter_context(open_elf(p)), limits).sections for p in paths]
        if others:
            own = dataclasses.replace(own, supplementary_str=others[0].str)
        return read_source_names(DebugInfo(own))


def _header(name: str, size: int, mtime: float) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name.lstrip("/"))
    header.size, header.mtime = size, int(mtime)
    return header
