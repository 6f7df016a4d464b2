"""What perf's mmap records mean, and what was mapped where at one moment."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from indexer.base.text import path_text
from symserver.profiles.model import KERNEL, VDSO, Binary, Line, ProfileSite, jit_binary

# Memory that is no file. Code there was made at run time.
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


class ProcessMapping(NamedTuple):
    start: int
    end: int
    offset: int
    binary: Binary
    function: str = ""  # if it is all one, as a BPF program is

    def site(self, address: int) -> ProfileSite:
        if self.binary.kind == "file":
            address = (address + self.offset - self.start) % (1 << 64)
        return ProfileSite(self.binary, address, (Line(self.function),) if self.function else ())


def file_binary(path: str, build_id: str | None) -> Binary:
    if path.startswith("[") and path != VDSO:
        return Binary("opaque", path, problem="no file holds this code.")
    if path.endswith(" (deleted)") and not build_id:
        # Whatever lies at that path now is another build.
        return Binary("file", path)
    return Binary("file", path.removesuffix(" (deleted)"), build_id)


def user_mapping(
    pid: int, start: int, size: int, offset: int, path: str, build_id: str | None
) -> ProcessMapping:
    if path.startswith(_ANONYMOUS) and not build_id:
        return ProcessMapping(start, start + size, 0, jit_binary(pid))
    return ProcessMapping(
        start, start + size, 0 if path == VDSO else offset, file_binary(path, build_id)
    )


def kernel_mapping(
    start: int, size: int, offset: int, path: str, build_id: str | None
) -> ProcessMapping:
    if not path.startswith(KERNEL):
        return ProcessMapping(
            start, start + size, 0, Binary("kernel_module", path, build_id, start)
        )
    # The name ends in a symbol, and the offset is that symbol's address.
    anchor = path_text(path.removeprefix(KERNEL)) or "_text"
    kernel = Binary("kernel", KERNEL, build_id, offset, anchor)
    return ProcessMapping(start, start + size if start else 1 << 64, 0, kernel)


class MemoryMap:
    """Mappings that do not overlap. A later one hides what it covers of earlier ones."""

    def __init__(self, earlier: "MemoryMap | None", added: Iterable[ProcessMapping]) -> None:
        self.mappings: list[ProcessMapping] = list(earlier.mappings) if earlier else []
        self._starts: list[int] = list(earlier._starts) if earlier else []
        for mapping in added:
            if mapping.start < mapping.end:
                self._add(mapping)

    def _add(self, new: ProcessMapping) -> None:
        first = bisect_left(self._starts, new.start)
        if first and self.mappings[first - 1].end > new.start:
            first -= 1
        last = bisect_left(self._starts, new.end)
        covered, pieces = self.mappings[first:last], [new]
        if covered and covered[0].start < new.start:
            pieces.insert(0, covered[0]._replace(end=new.start))
        if covered and (old := covered[-1]).end > new.end:
            pieces.append(old._replace(start=new.end, offset=old.offset + new.end - old.start))
        self.mappings[first:last] = pieces
        self._starts[first:last] = [piece.start for piece in pieces]

    @cached_property
    def made_at_run_time(self) -> list[ProcessMapping]:
        return [mapping for mapping in self.mappings if mapping.binary.kind == "jit"]

    def find(self, address: int) -> ProcessMapping | None:
        place = bisect_right(self._starts, address) - 1
        return self.mappings[place] if place >= 0 and address < self.mappings[place].end else None
