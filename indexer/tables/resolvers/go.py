"""Functions, inlined calls and lines from Go's pclntab, for the code that DWARF does not cover.

The table has no units of its own, so each run of a few functions stands in for one.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from indexer.base.errors import LimitError, MalformedError
from indexer.base.text import to_text
from indexer.dwarf.files import normalise
from indexer.elf.pclntab import Call, Function, Pclntab, has_go_code, open_pclntab
from indexer.elf.sharing import SharedBytes
from indexer.elf.symbols import Symbol
from indexer.tables.demangle import Namer
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.resolvers.protocol import Resolver, UnitDecoder
from indexer.tables.symbol_builder import GLOBAL_FUNCTION, SymbolList
from indexer.tables.unit_map import UnitClaims

_FUNCTIONS_PER_UNIT = 32


class GoResolver(Resolver):
    embedded_table = "go"
    is_embedded_in = staticmethod(has_go_code)

    @cached_property
    def _table(self) -> Pclntab:
        return open_pclntab(self.reader.file(self.reader.manifest.executable or "").elf)

    def symbols(self, found: SymbolList) -> None:
        if not found.go_code:  # the program's own symbols were stripped
            with suppress(MalformedError):  # `units` reports the damage
                found.symbols += list(go_symbols(self._table))
                found.go_code = range(self._table.entry(0), self._table.entry(self._table.count))

    def units(self, claims: UnitClaims) -> None:
        claimed = claims.spans()
        ours = []
        try:
            for unit, entries in enumerate(go_units(self._table)):
                if not all(map(claimed.find, entries[:-1])):
                    ours.append((entries[0], entries[-1], unit))
        except MalformedError as error:
            ours = []
            if not claims.unit_count:  # beside DWARF, this table would have added little
                claims.errors.append(str(error))
        claims.add(self.unit_count(), ours)

    def unit_count(self) -> int:
        with suppress(MalformedError):
            return _unit_count(self._table)
        return 0

    def decoder(self, writer: FrameWriter) -> UnitDecoder:
        namer, max_depth = self.reader.symbols.namer, self.reader.limits.max_inline_depth
        return lambda unit, _: GoFrameBuilder(writer, self._table, namer, max_depth).add_unit(unit)


def _unit_count(table: Pclntab) -> int:
    return math.ceil(table.count / _FUNCTIONS_PER_UNIT)


def _functions_of(table: Pclntab, unit: int) -> range:
    return range(unit * _FUNCTIONS_PER_UNIT, min((unit + 1) * _FUNCTIONS_PER_UNIT, table.count))


def go_units(table: Pclntab) -> Iterator[list[int]]:
    """Yields for each unit the addresses of its functions, and then where the last one ends."""
    for unit in range(_unit_count(table)):
        functions = _functions_of(table, unit)
        yield [table.entry(index) for index in range(functions.start, functions.stop + 1)]


def go_symbols(table: Pclntab) -> Iterator[Symbol]:
    shared = SharedBytes("names and lines of Go's functions", table.size)
    for index in range(table.count):
        function = table.function(index)
        # Padding or C code may follow a function, so its line table tells its size.
        ends, _ = table.values(function.line_table)
        shared.use(len(ends))
        size = min(ends[-1] if ends else 0, table.entry(index + 1) - function.entry)
        if size > 0 and (name := table.name(function.name)):
            shared.use(len(name))
            yield name, function.entry, size, GLOBAL_FUNCTION, function.entry + size


class GoFrameBuilder:
    def __init__(self, writer: FrameWriter, table: Pclntab, namer: Namer, max_depth: int) -> None:
        self._max_depth = max_depth
        self._writer = writer
        self._table = table
        self._namer = namer
        self._function_ids: dict[int, int] = {}
        self._file_ids: dict[tuple[int, int], int] = {}

    def add_unit(self, unit: int) -> None:
        for index in _functions_of(self._table, unit):
            self._add_function(self._table.function(index), self._table.entry(index + 1))

    def _add_function(self, function: Function, limit: int) -> None:
        tables = (function.file_table, function.line_table, function.inline_table)
        files, lines, calls = map(self._table.values, tables)
        # The scope and the depth of each inlined call. Call -1 is the function itself.
        scopes = {-1: (self._writer.add_scope(self._function(function.name), 0, 0, 0, 0), 0)}

        def position(pc: int) -> tuple[int, int]:
            line = _value_at(lines, pc)
            file = self._file(function.unit, _value_at(files, pc))
            return file, line if 0 < line < 1 << 32 else 0

        def scope_at(pc: int) -> int:
            new: dict[int, Call] = {}  # from the innermost outwards
            while (index := max(_value_at(calls, pc), -1)) not in scopes:
                if index in new:
                    raise MalformedError(".gopclntab: inlined calls form a circle")
                new[index] = self._table.call(function, index)
                pc = new[index].parent_pc
            scope, depth = scopes[index]
            if depth + len(new) > self._max_depth:
                raise LimitError(
                    f".gopclntab: calls are inlined more than {self._max_depth} deep"
                    " (max_inline_depth)"
                )
            for index, call in reversed(new.items()):
                name = self._function(call.name)
                scope = self._writer.add_scope(name, scope, *position(call.parent_pc), 0)
                depth += 1
                scopes[index] = scope, depth
            return scope

        if limit < function.entry:
            raise MalformedError(".gopclntab: the functions are out of order")
        size = min(lines[0][-1] if lines[0] else 0, limit - function.entry)
        for pc in sorted({0, *files[0], *lines[0], *calls[0]}):
            if pc < size:
                self._writer.add_row(function.entry + pc, scope_at(pc), *position(pc), 0)
        if size < limit - function.entry:
            self._writer.add_row(function.entry + size, 0, 0, 0, 0)

    def _function(self, name: int) -> int:
        if name not in self._function_ids:
            names = self._namer.from_go(to_text(self._table.name(name)))
            self._function_ids[name] = self._writer.add_function(*names, 0)
        return self._function_ids[name]

    def _file(self, unit: int, number: int) -> int:
        if number < 0:
            return 0
        if (unit, number) not in self._file_ids:
            path = self._table.file(unit, number)
            text = to_text(normalise(path)) if path else ""
            self._file_ids[unit, number] = self._writer.strings.add(text)
        return self._file_ids[unit, number]


def _value_at(table: tuple[list[int], list[int]], pc: int) -> int:
    ends, values = table
    run = bisect_right(ends, pc)
    return values[run] if run < len(values) else -1
