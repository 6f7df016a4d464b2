"""A repository's index in a packed form that is searched without being unpacked.

As Python objects, a distribution's packages would take a second to load and ten times the memory.
Here each package stays encoded until a search finds it.
"""

import hashlib
import re
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from pathlib import Path
from typing import BinaryIO, Self

import msgspec
import zstandard
from msgspec.structs import replace

from indexer.base.errors import DamagedError, store_write_error
from indexer.base.limits import Limits
from indexer.repositories.model import OfferedPackage, RenewedIndex, Repository, RepositoryError
from indexer.store.catalog.repositories.indexes import IndexSummary
from indexer.store.scratch import scratch_directory

# Raise this when the layout or `OfferedPackage` changes. Every index is then read again.
_LAYOUT_VERSION = 1
_KEY_DIGITS = 16
_START_BITS = 24
_SIZES = struct.Struct("<QQ")
_ABSURD_SIZE = (MemoryError, OverflowError)
_HEX = re.compile(r"[0-9a-f]+")
_decode_package = msgspec.msgpack.Decoder(OfferedPackage).decode


def index_key(repository: Repository) -> str:
    """What the repository's index is stored under."""
    parts = _LAYOUT_VERSION, repository.name, repository.is_verified, repository.keys_digest
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def download_index(
    repository: Repository, known: IndexSummary | None, target: Path, limits: Limits
) -> IndexSummary:
    """Refreshes the index, in a worker, and packs it into `target`. That file is not made if the
    packages are still those that `known` describes."""
    try:
        with scratch_directory(target.parent) as directory:
            index = repository.refresh(known.state if known else None, directory)
            if index is None or isinstance(index, RenewedIndex):
                if known is None:
                    raise RepositoryError("it says that its index is unchanged, but none is stored")
                if index is None:
                    return known
                return replace(known, state=index.state, valid_until=index.valid_until)
            with target.open("wb") as file:
                counts = pack(index.packages(limits), file)
        with target.open("rb") as packed:
            revision = hashlib.file_digest(packed, "sha256").hexdigest()
    except OSError as error:
        raise store_write_error(error) from error
    return IndexSummary(revision, index.state, index.valid_until, *counts)


def pack(packages: Iterable[OfferedPackage], content: BinaryIO) -> tuple[int, int]:
    """Writes what `PackageTable.unpack` takes, and returns the numbers of packages and build-ids.

    The packages are compressed as they arrive, so that a large index is never in memory whole. The
    lists for searching follow them in the same frame, and the sizes of both parts come last.
    """
    names, source_names, bounds, entries = [], [], array("Q", [0]), []
    compressor = zstandard.ZstdCompressor(1, write_checksum=True)
    with compressor.stream_writer(content, closefd=False, write_return_read=True) as stream:
        for position, package in enumerate(packages):
            names.append(package.release.name)
            source_names.append(package.release.source_name or package.release.name)
            ids = filter(_HEX.fullmatch, _ids_of(package))
            entries += [_key(build_id) << 32 | position for build_id in ids]
            bounds.append(bounds[-1] + stream.write(msgspec.msgpack.encode(package)))
        entries.sort()
        id_keys = array("Q", (entry >> 32 for entry in entries))
        id_packages = array("I", (entry & 0xFFFFFFFF for entry in entries))
        entries.clear()
        id_starts = bytearray((1 << _START_BITS) // 8)
        for key in id_keys:
            start = key >> (64 - _START_BITS)
            id_starts[start >> 3] |= 1 << (start & 7)
        positions = range(len(names))
        name_order = array("I", sorted(positions, key=lambda position: names[position].lower()))
        source_order = array("I", sorted(positions, key=source_names.__getitem__))
        arrays = bounds, name_order, source_order, id_keys, id_packages, id_starts
        # These are the fields of a `PackageTable`, whose `records` are filled in when it is read.
        fields = [names, source_names, *(bytes(each) for each in arrays), b""]
        table_size = stream.write(msgspec.msgpack.encode(fields))
    content.write(_SIZES.pack(bounds[-1], table_size))
    return len(names), sum(1 for _ in groupby(id_keys))


class PackageTable(msgspec.Struct, frozen=True, array_like=True, gc=False):
    # These three have an item for each package, in the order of the index.
    names: list[str]
    source_names: list[str]
    bounds: memoryview  # where it starts in `records`, and at last where they end
    # Positions in those, sorted by the name in lower case and by the source's name.
    name_order: memoryview
    source_order: memoryview
    # Two parallel arrays: the first 64 bits of each build-id, sorted, and its package's position.
    id_keys: memoryview
    id_packages: memoryview
    id_starts: memoryview  # a bit for each value of the first 24 bits; most misses end here
    records: memoryview

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        try:
            records_size, table_size = _SIZES.unpack(content[-_SIZES.size :])
            frame = memoryview(content)[: -_SIZES.size]
            whole = memoryview(zstandard.decompress(frame, records_size + table_size))
            table = msgspec.msgpack.decode(whole[records_size:], type=cls)
        except (struct.error, zstandard.ZstdError, msgspec.DecodeError, *_ABSURD_SIZE) as error:
            raise DamagedError(f"the stored index is damaged: {error}") from error
        return replace(table, records=whole[:records_size])

    def may_have(self, build_id: str) -> bool:
        """Compares only the start of the id, which takes a microsecond."""
        try:
            key = _key(build_id)
        except ValueError:  # such as a Go build id
            return False
        start = key >> (64 - _START_BITS)
        if not self.id_starts[start >> 3] >> (start & 7) & 1:
            return False
        keys = self.id_keys.cast("Q")
        position = bisect_left(keys, key)
        return position < len(keys) and keys[position] == key

    def with_build(self, build_id: str) -> list[OfferedPackage]:
        return [package for each, package in self.builds_starting(build_id) if each == build_id]

    def builds_starting(self, prefix: str) -> Iterator[tuple[str, OfferedPackage]]:
        if not _HEX.fullmatch(prefix):
            return
        keys = self.id_keys.cast("Q")
        first, end = bisect_left(keys, _key(prefix)), bisect_right(keys, _key(prefix, "f"))
        for position in dict.fromkeys(self.id_packages.cast("I")[first:end]):
            package = self._package(position)
            yield from ((each, package) for each in _ids_of(package) if each.startswith(prefix))

    def names_starting(self, prefix: str) -> Iterator[OfferedPackage]:
        """Ignores case."""
        prefix, order = prefix.lower(), self.name_order.cast("I")
        onwards = order[bisect_left(order, prefix, key=self._lower_name) :]
        return map(
            self._package, takewhile(lambda n: self._lower_name(n).startswith(prefix), onwards)
        )

    def named(self, name: str) -> list[OfferedPackage]:
        order = self.name_order.cast("I")
        first = bisect_left(order, name.lower(), key=self._lower_name)
        end = bisect_right(order, name.lower(), key=self._lower_name)
        return [self._package(n) for n in order[first:end] if self.names[n] == name]

    def from_source(self, source_name: str) -> list[OfferedPackage]:
        order, name_at = self.source_order.cast("I"), self.source_names.__getitem__
        first = bisect_left(order, source_name, key=name_at)
        return list(
            map(self._package, order[first : bisect_right(order, source_name, key=name_at)])
        )

    def matching(self, pattern: re.Pattern[str]) -> list[OfferedPackage]:
        return [self._package(n) for n, name in enumerate(self.names) if pattern.match(name)]

    def checksums(self) -> set[str]:
        """That of each package's first file."""
        return {self._package(n).files[0].checksum for n in range(len(self.names))}

    def _package(self, position: int) -> OfferedPackage:
        start, end = self.bounds.cast("Q")[position : position + 2]
        return _decode_package(self.records[start:end])

    def _lower_name(self, position: int) -> str:
        return self.names[position].lower()


def _ids_of(package: OfferedPackage) -> Iterable[str]:
    return dict.fromkeys((*package.build_ids, *package.executable_ids))


def _key(build_id: str, padding: str = "0") -> int:
    return int(build_id[:_KEY_DIGITS].ljust(_KEY_DIGITS, padding), 16)
