"""Tells from DWARF whether a call ends at an address, for a build whose executable is not stored.

A listed call is a real one. A function may also claim that its list is complete, but only gcc's
claim holds: it did for all 63,000 such calls in Debian's libc and Python. clang claims the same,
and leaves out calls through memory and those that it adds itself, as to memcpy.
"""

import re
from functools import cached_property
from typing import NamedTuple

from indexer.arch.i386 import I386
from indexer.base.errors import LimitError, MalformedError
from indexer.dwarf import constants as dw
from indexer.dwarf.call_sites import return_addresses
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.tree import Tree
from indexer.dwarf.unit import Unit
from indexer.dwarf.variables.visible import extents_of
from indexer.tables.build_reader import BuildReader
from indexer.tables.probes.code import Code
from indexer.tables.resolvers.dwarf import DwarfResolver

_CLAIMS = (dw.AT_CALL_ALL_CALLS, dw.AT_GNU_ALL_CALL_SITES)
# With these options gcc adds calls to a function's entry that it does not list.
_UNLISTED_CALLS = re.compile(rb" -(?:pg?|fsplit-stack)(?: |$)")


class _UnitCalls(NamedTuple):
    ends: set[int]
    complete: list[range]  # the code in which no other call ends


class CallSites:
    def __init__(self, reader: BuildReader, code: Code) -> None:
        self._reader = reader
        self._code = code
        self._dwarf = DwarfResolver(reader)
        self._units: dict[int, _UnitCalls] = {}

    def follows_call(self, address: int) -> bool | None:
        if not self._code.holds(address - 1):
            return None
        number = self._reader.unit_map.spans.find(address - 1)
        if not self._reader.unit_map.is_dwarf(number):
            return None
        if number not in self._units:
            try:
                self._units[number] = self._read_unit(number)
            except (MalformedError, LimitError):
                self._units[number] = _UnitCalls(set(), [])
        ends, complete = self._units[number]
        if address in ends:
            return True
        return False if any(address - 1 in part for part in complete) else None

    @cached_property
    def _info(self) -> DebugInfo:
        return self._dwarf.open_info()

    def _read_unit(self, number: int) -> _UnitCalls:
        linked = unit = self._info.open_unit(self._reader.unit_map.offset(number))
        if linked.dwo_id is not None:
            if (split := self._dwarf.open_split_unit(linked)) is None:
                return _UnitCalls(set(), [])
            unit = split[1]
        tree = Tree(unit)
        complete = self._complete_functions(linked, tree) if self._is_believed(tree) else []
        return _UnitCalls(return_addresses(unit), complete)

    def _is_believed(self, tree: Tree) -> bool:
        # gcc sees no call in inline assembly, which is how glibc on i386 enters the kernel.
        if self._code.is_kernel or self._code.architecture is I386:
            return False
        stated = tree.read(tree.root)[1].get(dw.AT_PRODUCER)
        producer = (tree.string(stated.stored) if stated else None) or b""
        return producer.startswith(b"GNU ") and not _UNLISTED_CALLS.search(producer)

    def _complete_functions(self, linked: Unit, tree: Tree) -> list[range]:
        of_unit, of_function = Ranges(linked, self._code.areas), Ranges(tree.unit, self._code.areas)
        of_unit.of_unit()
        parts = []
        for offset in tree.having(_CLAIMS, (dw.TAG_SUBPROGRAM,)):
            parts += [range(*pair) for pair in extents_of(tree.read(offset)[1], of_function)]
        # A function that the linker discarded may seem to lie on top of a live one.
        return [part for part in parts if part.start >= of_unit.doubtful_below()]
