"""Gives a file back the code that its process has copied onto huge pages at the same addresses.

hugetext, libhugetlbfs and iodlr do that. The kernel then lists the code as anonymous memory, or as
part of a memfd or of a deleted file on hugetlbfs.
"""

import copy
import re
from collections.abc import Sequence

from symserver.local_files.recorded_files import DELETED_SUFFIX
from symserver.process.model import ProcessMapping, is_anonymous, names_a_file

_C_LIBRARY = re.compile(r"/libc(-[\d.]+)?\.so[^/]*$")
_MOST_PERMANENT = 1024


def may_hold_a_copy(path: str) -> bool:
    is_on_hugetlbfs = path.endswith(DELETED_SUFFIX) and "huge" in path
    return not path or is_anonymous(path) or is_on_hugetlbfs


def continued(file: ProcessMapping, start: int, end: int) -> ProcessMapping:
    """The mapping that the file would have at these addresses, if `file` reached that far."""
    offset = file.offset + start - file.start
    return file._replace(start=start, end=end, offset=offset, is_executable=True)


def with_remapped_code(maps: Sequence[ProcessMapping]) -> list[ProcessMapping]:
    """Looks through a copy of `/proc/PID/maps` for code that fills a hole in a loaded file.

    All its lines are of one moment, so the file is still loaded, and the code is no JIT's.
    """
    listed = list(maps)
    for place in range(1, len(listed) - 1):
        before, hole, after = listed[place - 1 : place + 2]
        if not (hole.is_executable and may_hold_a_copy(hole.path) and _is_file(before)):
            continue
        fills = before.path == after.path and (before.end, hole.end) == (hole.start, after.start)
        # A second load of the file would start over at offset 0.
        if fills and after.offset > before.offset:
            model = after if after.is_executable and not before.is_executable else before
            if (code := continued(model, hole.start, hole.end)).offset >= 0:
                listed[place] = code
    return listed


class PermanentCode:
    """The code that a process cannot have unloaded, by the mappings that a recording shows it make.

    perf records no munmap, so a JIT's code that lands where an unloaded library was looks just like
    a copy of that library. But the program is never unloaded, and nor is a library that was loaded
    ahead of the C library, since `dlopen` could not yet be called.
    """

    def __init__(self, *, saw_exec: bool) -> None:
        """A running process's mappings are listed by address, so only its program is known."""
        self._saw_exec = saw_exec
        self._code: tuple[ProcessMapping, ...] = ()
        self._pending: tuple[ProcessMapping, ...] = ()  # permanent once the C library follows
        self._is_starting = True

    def forked(self) -> "PermanentCode":
        child = copy.copy(self)
        child._is_starting = False
        return child

    def note(self, mapping: ProcessMapping) -> list[ProcessMapping]:
        """Takes each new mapping in turn, and returns the parts of it that are copies of code."""
        is_file = mapping.module.kind == "file" and _is_file(mapping)
        if mapping.module.kind == "jit" or may_hold_a_copy(mapping.path):
            return [
                continued(file, max(file.start, mapping.start), min(file.end, mapping.end))
                for file in self._code
                if file.start < mapping.end and mapping.start < file.end
            ]
        if is_file and self._is_starting:
            if not self._code or mapping.module == self._code[0].module:
                self._code += (mapping,)
            elif self._saw_exec and _C_LIBRARY.search(mapping.path):
                self._code += (*self._pending, mapping)
                self._is_starting = False
            else:
                self._pending += (mapping,)
            self._is_starting &= len(self._code) + len(self._pending) < _MOST_PERMANENT
        return []


def _is_file(mapping: ProcessMapping) -> bool:
    return names_a_file(mapping.path) and not may_hold_a_copy(mapping.path)
