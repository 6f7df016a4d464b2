"""What a request's mappings and attributes mean: which build, and which kind of address.

The eBPF profiler gives addresses and mapping bounds as the ELF file has them, so a debug file is
enough to name them. Other senders give both as they were at run time. No field says which it is.
"""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from indexer.base.text import to_text
from indexer.elf.content_id import content_id
from symserver.process import file_layout
from symserver.process.model import FIRST_KERNEL_ADDRESS, HIGHEST_LINK, MemoryMap, listed_mapping
from symserver.wire.build_id import parse_build_id
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.errors import RequestError
from symserver.wire.request import Mapping, Module

_GNU_KEY, _GO_KEY = b"process.executable.build_id.gnu", b"process.executable.build_id.go"
# The second is the name that the semantic conventions had for it at first.
_HASH_KEYS = (b"process.executable.build_id.htlhash", b"process.executable.build_id.profiling")
_FRAME_TYPE_KEY = b"profile.frame.type"
_NATIVE_TYPES = (b"native", b"go", b"rust")
_LAST_ADDRESS = (1 << 64) - 1
# No loader puts a file lower than this; Valgrind comes closest, with 0x108000.
_LOWEST_LOAD = 1 << 20


class SentMapping(NamedTuple):
    start: int
    limit: int
    offset: int
    path: bytes
    build_id: str | None
    has_hash: bool  # the eBPF profiler gives one for every file

    @property
    def is_bounded(self) -> bool:
        return self.start < self.limit and (self.start, self.limit) != (0, _LAST_ADDRESS)

    @property
    def is_kernel(self) -> bool:
        is_named_so = self.path.startswith((b"[kernel", b"vmlinux")) or self.path.endswith(b".ko")
        return is_named_so or self.start >= FIRST_KERNEL_ADDRESS

    @property
    def lookup_key(self) -> Hashable:
        """Mappings with one key read their addresses alike, so they can share a lookup."""
        return self.build_id if self._is_plainly_files_own() else self

    def module(self, addresses: Sequence[int], are_files_own: bool) -> Module:
        build_id = self.build_id or ""
        if are_files_own:
            return Module(build_id, addresses)
        return Module(build_id, addresses, "runtime", Mapping(self.start, self.offset))

    def in_stored_file(self, stored: Sequence[LinkedSegment]) -> "SentMapping | None":
        """A run-time mapping with the stored file's offset, or None if that cannot be known."""
        listed = listed_mapping(self.start, self.limit, self.offset, self.build_id, "")
        mapped = MemoryMap([listed]).mapped_as(listed)
        if (
            shift := file_layout.shift_at(file_layout.shifts_to(stored, mapped), self.offset)
        ) is None:
            return None
        # The mapping may begin with a page that the stored file does not have.
        extra = max(-shift - self.offset, 0)
        return self._replace(start=self.start + extra, offset=self.offset + shift + extra)

    def probes(self, address: int) -> list[Module]:
        """The lookups that `has_files_own_addresses` needs. `address` is one in the mapping."""
        if self._is_plainly_files_own() or (self.start >= HIGHEST_LINK and not self.has_hash):
            return []
        before = (self.start - 1) & _LAST_ADDRESS
        probes = [self.module([before, self.limit, address], True)]
        return probes if self.has_hash else [*probes, self.module([before], False)]

    def has_files_own_addresses(self, reasons: Sequence[Sequence[str]]) -> bool:
        """`reasons` are those of the answers to `probes`, one address after the other.

        Reading a mapping as a run-time one is right for both kinds, but needs the executable. It
        is spared if the bounds enclose the file's code, which those of a moved mapping do not.
        """
        if not reasons:
            return self._is_plainly_files_own()
        if ["outside_code" in each for each in reasons[:3]] != [True, True, False]:
            return False
        # A converter that has turned addresses into file offsets starts its mappings at 0.
        return self.has_hash or (self.start > 0 and "needs_executable" in reasons[3])

    def _is_plainly_files_own(self) -> bool:
        is_unmoved = self.has_hash and 0 <= self.start - self.offset < _LOWEST_LOAD
        return is_unmoved or not self.is_bounded


class SentDictionary:
    def __init__(self, dictionary: Any) -> None:
        self._dictionary = dictionary
        self._strings = dictionary.string_table or [b""]

    def string(self, index: int) -> bytes:
        text: bytes = self._strings[index]
        return text

    def attributes(self, indices: Sequence[int]) -> Iterator[tuple[bytes, bytes]]:
        """Yields keys and values. A value that is not a string is empty."""
        table = self._dictionary.attribute_table
        for attribute in map(table.__getitem__, indices if table else ()):
            value = attribute.value
            text = value.string_value or self.string(value.string_value_strindex)
            yield self.string(attribute.key_strindex), text

    def foreign_frame_types(self) -> dict[int, bytes]:
        """By their index, the attributes which say that a frame is not native user code."""
        every = self.attributes(range(len(self._dictionary.attribute_table)))
        return {
            index: value
            for index, (key, value) in enumerate(every)
            if key == _FRAME_TYPE_KEY and value not in _NATIVE_TYPES
        }

    def mapping(self, index: int) -> SentMapping:
        if not index:  # entry 0 stands for no mapping
            return SentMapping(0, 0, 0, b"", None, False)
        entry = self._dictionary.mapping_table[index]
        stated = {key: to_text(value) for key, value in self.attributes(entry.attribute_indices)}
        hashes = [content_id(stated[key]) for key in _HASH_KEYS if stated.get(key)]
        build_id = _first_valid([stated.get(_GNU_KEY, ""), stated.get(_GO_KEY, ""), *hashes])
        bounds = entry.memory_start, entry.memory_limit, entry.file_offset
        return SentMapping(*bounds, self.string(entry.filename_strindex), build_id, bool(hashes))


def _first_valid(build_ids: list[str]) -> str | None:
    for build_id in filter(None, build_ids):
        with contextlib.suppress(RequestError):
            return parse_build_id(build_id)
    return None
