"""A process's modules, where they were mapped, and what an input says about their code."""

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec

from indexer.base.text import path_text
from symserver.process.file_layout import NOT_MAPPED, Mapped, MappedCode
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.request import Kind

VDSO = "[vdso]"
FIRST_KERNEL_ADDRESS = 1 << 63
# The kernel and perf give paths that start like this to memory that no file backs.
_ANONYMOUS = (
    "//anon",
    "/anon_hugepage",
    "/dev/zero",
    "/SYSV",
    "/memfd:",
    "[heap",
    "[stack",
    "[anon",
)
# Programs that cannot move are linked below this, and 64-bit libraries are loaded above it.
HIGHEST_LINK = 1 << 32
_start = attrgetter("start")


def is_anonymous(path: str) -> bool:
    return path.startswith(_ANONYMOUS)


def names_a_file(path: str) -> bool:
    """Whether a mapping with this path holds an ELF file, as the vDSO also does."""
    return path == VDSO or not (path[:1] in ("", "[") or is_anonymous(path))


class ProcessModule(NamedTuple):
    """Something that holds code: a program, a library, the kernel, or a JIT compiler's output.

    A `linked` module is a file whose addresses are known as the linker gave them, and an `unplaced`
    one is a file whose mapping the input does not give. Nothing can be looked up in an `opaque`
    one, and its `reason` says why.
    """

    kind: Literal["file", "linked", "unplaced", "kernel", "kernel_module", "jit", "opaque"]
    path: str
    build_id: str | None = None
    base: int = 0  # the address of the kernel's `anchor` or a kernel module's .text; 0 if unknown
    anchor: str = ""  # a symbol of the kernel, such as _text
    pids: tuple[int, ...] = ()  # for JIT code: its process, then those it was inherited from
    reason: str = ""
    release: str = ""  # its package and version, if the input states those

    @property
    def is_kernel(self) -> bool:
        return self.kind in ("kernel", "kernel_module")

    @property
    def label(self) -> str:
        if self.kind == "kernel":
            return "kernel"
        return path_text(os.path.basename(self.path)).strip("[]") or "unknown"


class ProcessMapping(NamedTuple):
    """The module's bytes from `offset` on lie at the addresses from `start` up to `end`."""

    start: int
    end: int
    offset: int
    module: ProcessModule
    function: str = ""  # set if the whole mapping is one function, as a BPF program is
    is_executable: bool = True
    segment: LinkedSegment | None = None  # the one that it maps, by the process's own headers

    @property
    def path(self) -> str:
        return self.module.path

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end

    def file_offset(self, address: int) -> int:
        return (address - self.start + self.offset) % (1 << 64)


def listed_mapping(
    start: int, end: int, offset: int, build_id: str | None, path: str, is_executable: bool = True
) -> ProcessMapping:
    """A mapping as its input lists it. The path may be empty, or end in ` (deleted)`."""
    module = ProcessModule("file" if build_id or names_a_file(path) else "jit", path, build_id)
    return ProcessMapping(start, end, offset, module, "", is_executable)


_LoadKey = tuple[ProcessModule, int, LinkedSegment | None]


def _load_key(mapping: ProcessMapping) -> _LoadKey:
    """The pieces into which mprotect splits a mapping have this in common."""
    return mapping.module, mapping.start - mapping.offset, mapping.segment


def _joined_code(mappings: Iterable[ProcessMapping]) -> dict[_LoadKey, MappedCode]:
    bounds: dict[_LoadKey, tuple[int, int]] = {}
    for each in mappings:
        if each.is_executable and each.module.kind == "file" and not _is_made_up(each):
            start, end = bounds.get(key := _load_key(each), (each.start, each.end))
            bounds[key] = min(start, each.start), max(end, each.end)
    return {
        key: MappedCode(
            start - key[1], end - start, start if start < HIGHEST_LINK else None, key[2]
        )
        for key, (start, end) in bounds.items()
    }


def _is_made_up(mapping: ProcessMapping) -> bool:
    """A converter that has turned addresses into offsets puts the file at 0 or a round number."""
    is_round = not mapping.offset and mapping.start % (1 << 40) == 0
    return not mapping.segment and (is_round or mapping.start == mapping.offset)


def mapped_by_module(mappings: Iterable[ProcessMapping]) -> dict[ProcessModule, Mapped]:
    """The mappings may be those of many processes."""
    found = defaultdict[ProcessModule, set[MappedCode]](set)
    for (module, _, _), code in _joined_code(mappings).items():
        found[module].add(code)
    return {module: frozenset(codes) for module, codes in found.items()}


class MemoryMap:
    """What was mapped where in one process, at one moment."""

    def __init__(self, mappings: Iterable[ProcessMapping] = ()) -> None:
        """The mappings must not overlap. Those that may are added with `overlaid`."""
        self.mappings = sorted(mappings, key=_start)

    def find(self, address: int) -> ProcessMapping | None:
        place = bisect_right(self.mappings, address, key=_start) - 1
        return self.mappings[place] if place >= 0 and address < self.mappings[place].end else None

    def overlaid(self, added: Iterable[ProcessMapping]) -> "MemoryMap":
        """A copy in which each added mapping hides what it covers of earlier ones, as mmap does."""
        copy = MemoryMap()
        copy.mappings += self.mappings
        for mapping in added:
            if mapping.start < mapping.end:
                copy._add(mapping)
        return copy

    def with_build_ids(self, build_id_of: Callable[[ProcessModule], str | None]) -> "MemoryMap":
        """A copy in which each module has the build-id that the function gives it."""
        return MemoryMap(
            mapping
            if (build_id := build_id_of(mapping.module)) == mapping.module.build_id
            else mapping._replace(module=mapping.module._replace(build_id=build_id))
            for mapping in self.mappings
        )

    def mapped_as(self, mapping: ProcessMapping) -> Mapped:
        """How one of the mappings lies in its file, for comparing that with a stored file."""
        return self._mapped.get(_load_key(mapping), NOT_MAPPED)

    @cached_property
    def _mapped(self) -> dict[_LoadKey, Mapped]:
        return {key: frozenset([code]) for key, code in _joined_code(self.mappings).items()}

    @cached_property
    def made_at_run_time(self) -> list[ProcessMapping]:
        return [mapping for mapping in self.mappings if mapping.module.kind == "jit"]

    def _add(self, new: ProcessMapping) -> None:
        first = bisect_left(self.mappings, new.start, key=_start)
        if first and self.mappings[first - 1].end > new.start:
            first -= 1
        last = bisect_left(self.mappings, new.end, first, key=_start)
        covered, pieces = self.mappings[first:last], [new]
        if covered and covered[0].start < new.start:
            pieces.insert(0, covered[0]._replace(end=new.start))
        if covered and (old := covered[-1]).end > new.end:
            pieces.append(old._replace(start=new.end, offset=old.offset + new.end - old.start))
        self.mappings[first:last] = pieces


class Doubt(IntEnum):
    """How readily an address that should follow a call is forgiven if it does not."""

    NONE = 0
    MAYBE_NO_RETURN = 1  # a signal trampoline before it would not have been noticed
    MAYBE_GARBAGE = 2  # it comes from a walk of frame pointers, which can go astray
    LIKELY_NO_RETURN = 3  # it counts for a build in which it follows a call, and against none
    MAYBE_MISREAD = 4  # likewise, and it need not even lie in code
    NO_RETURN = 5  # whether it follows a call means nothing


class Observation(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """What an input says about one address in a module. It is evidence of which build ran."""

    kind: Kind
    offset: int  # from `symbol` if there is one, or else an address of this `kind`
    is_return: bool = False  # it follows a call, and nobody has stepped it back into that call
    symbol: str | None = None
    size: int | None = None  # of `symbol`, as kallsyms counts it
    run_time_address: int | None = None  # if the input prints that as well
    stated_name: tuple[str, int] | None = None  # the function and offset printed beside an address
    # It has been moved back into its call. With `is_return` as well, either may be true.
    is_stepped_back: bool = False
    doubt: Doubt = Doubt.NONE
    is_outermost: bool = False  # no frame follows it in its stack
    mapped: Mapped = NOT_MAPPED  # how the file lay, if `offset` is an offset in it
