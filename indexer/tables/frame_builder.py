"""Merges each unit's scopes and line rows into the table that `frames.py` reads."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap, Vector
from indexer.base.errors import MalformedError
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.base.text import to_text
from indexer.dwarf.lines import LineTable
from indexer.dwarf.names import Declaration
from indexer.dwarf.scopes import Scopes
from indexer.tables.demangle import Namer
from indexer.tables.frames import UnitRows
from indexer.tables.gaps import Gap, Problem
from indexer.tables.pack import pack
from indexer.tables.strings import StringPool
from indexer.tables.symbols import SymbolTable


class FrameBuilder:
    """Only the scopes, names and files that some row uses are read and kept."""

    def __init__(self, symbols: SymbolTable, namer: Namer) -> None:
        self._symbols = symbols
        self._namer = namer
        self._strings = StringPool()
        self._addresses = Vector()
        self._rows = Vector()
        self._scopes = Vector((0, 0, Gap.NO_SYMBOL, 0, 0, 0, 0))
        self._units: dict[int, UnitRows] = {}
        self._functions = Vector((0, 0, 0))  # triples of name, linkage name and gaps
        self._function_ids: dict[tuple[bytes, bytes, bool], int] = {}
        self._symbol_scopes = IntMap()
        self._chain = Vector()

    def add_unit(
        self,
        number: int,
        ranges: list[tuple[int, int]],
        scopes: Scopes,
        lines: LineTable,
        declaration: Declaration,
        problem: Problem | None,
    ) -> None:
        self._source = scopes
        self._lines = lines
        self._declaration = declaration
        self._origin_functions = IntMap()
        self._scope_ids = Vector()
        self._scope_ids.resize(scopes.parents.size)
        self._file_ids = Vector()  # each plus 1, so that 0 is "not yet looked up"
        self._file_ids.resize(lines.file_count())
        self._sequences = self._map_sequences()
        self._first_row: uint64_t = self._addresses.size
        for low, high in ranges:
            self._add_range(low, high)
        self._units[number] = UnitRows(self._first_row, self._addresses.size, problem)

    def add_unusable_unit(self, number: int, problem: Problem) -> None:
        """Without its inlined calls a unit's lines mislead, so it gets no rows at all."""
        self._units[number] = UnitRows(0, 0, problem)

    def finish(self) -> bytes:
        columns = {
            "addresses": self._addresses.freeze(8),
            "rows": self._rows.freeze(4),
            "scopes": self._scopes.freeze(4),
        }
        return pack(self._units, columns | self._strings.columns())

    def _map_sequences(self) -> SpanMap:
        sequences: Vector = self._lines.sequences
        claims: SpanBuilder = SpanBuilder()
        at: uint64_t = sequences.size
        while at:  # backwards, so that the first of several at one address wins
            at -= 3
            low: uint64_t = self._lines.addresses.at(sequences.at(at))
            claims.add(low, sequences.at(at + 2), at // 3 + 1)
        return claims.build()

    def _add_range(self, low: uint64_t, high: uint64_t) -> None:
        scopes: SpanMap = self._source.spans
        sequences: SpanMap = self._sequences
        symbols: SpanMap = self._symbols.spans
        scope_at: uint64_t = scopes.position(low)
        sequence_at: uint64_t = sequences.position(low)
        while low < high:
            end: uint64_t = min(high, scopes.end(scope_at), sequences.end(sequence_at))
            scope: uint64_t = scopes.owner(scope_at)
            if scope:
                scope = self._scope(scope)
            else:  # assembly, or padding
                symbol_at: uint64_t = symbols.position(low)
                end = min(end, symbols.end(symbol_at))
                scope = self._symbol_scope(symbols.owner(symbol_at))
            self._add_lines(low, end, scope, sequences.owner(sequence_at))
            low = end
            scope_at += low == scopes.end(scope_at)
            sequence_at += low == sequences.end(sequence_at)

    def _add_lines(
        self, low: uint64_t, high: uint64_t, scope: uint64_t, sequence: uint64_t
    ) -> None:
        if not sequence:
            self._add_row(low, scope, 0, 0, 0)
            return
        lines: LineTable = self._lines
        stop: uint64_t = lines.sequences.at(3 * sequence - 2)
        row: uint64_t = lines.row_at(sequence - 1, low)
        while row < stop and lines.addresses.data[row] < high:
            self._add_row(
                max(low, lines.addresses.data[row]),
                scope,
                self._file(lines.file_numbers.data[row]),
                lines.lines.data[row],
                lines.columns.data[row],
            )
            row += 1

    def _add_row(
        self, address: uint64_t, scope: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t
    ) -> None:
        rows: Vector = self._rows
        if not file or not line:  # neither means anything without the one before it
            line = column = 0
        if self._addresses.size > self._first_row:
            last: cython.p_ulonglong = rows.data + (rows.size - 4)
            if last[0] == scope and last[1] == file and last[2] == line and last[3] == column:
                return
        self._addresses.push(address)
        rows.push(scope)
        rows.push(file)
        rows.push(line)
        rows.push(column)

    def _file(self, number: uint64_t) -> uint64_t:
        if number >= self._file_ids.size:
            return 0
        if not self._file_ids.data[number]:
            path: str = to_text(self._lines.files.path(number))
            self._file_ids.data[number] = self._strings.add(path) + 1
        return self._file_ids.at(number) - 1

    def _scope(self, source: uint64_t) -> uint64_t:
        """The table's number for one of the unit's scopes, adding it and its callers."""
        scopes: Scopes = self._source
        chain: Vector = self._chain
        chain.size = 0
        link: uint64_t = source
        while link and not self._scope_ids.at(link):
            chain.push(link)
            link = scopes.parents.at(link)
        while chain.size:
            chain.size -= 1
            link = chain.data[chain.size]
            caller: uint64_t = self._scope_ids.at(scopes.parents.at(link))
            if not caller:
                self._scope_ids.put(link, self._new_scope(self._outermost_function(link), 0))
                continue
            function: uint64_t = self._declared_function(scopes.origins.at(link))
            file: uint64_t = self._file(scopes.call_files.at(link))
            line: uint64_t = scopes.call_lines.at(link) if file else 0
            self._scope_ids.put(link, self._new_scope(function, caller))
            self._scopes.put(self._scopes.size - 3, file)
            self._scopes.put(self._scopes.size - 2, line)
            self._scopes.put(self._scopes.size - 1, scopes.call_columns.at(link) if line else 0)
        return self._scope_ids.at(source)

    def _new_scope(self, function: uint64_t, caller: uint64_t) -> uint64_t:
        scopes: Vector = self._scopes
        inherited: uint64_t = scopes.at(7 * caller + 2) if caller else 0
        scopes.push(self._functions.at(3 * function))
        scopes.push(self._functions.at(3 * function + 1))
        scopes.push(self._functions.at(3 * function + 2) | inherited)
        scopes.push(caller)
        for _ in range(3):
            scopes.push(0)
        return scopes.size // 7 - 1

    def _symbol_scope(self, symbol: uint64_t) -> uint64_t:
        if symbol and not self._symbol_scopes.get(symbol):
            name, linkage_name = self._symbols.function_name(symbol)
            function: uint64_t = self._new_function(name, linkage_name, 0)
            self._symbol_scopes.put(symbol, self._new_scope(function, 0))
        return self._symbol_scopes.get(symbol)

    def _new_function(self, name: str, linkage_name: str, gaps: uint64_t) -> uint64_t:
        self._functions.push(self._strings.add(name))
        self._functions.push(self._strings.add(linkage_name))
        self._functions.push(gaps)
        return self._functions.size // 3 - 1

    def _declared_function(self, origin: uint64_t) -> uint64_t:
        function: uint64_t = self._origin_functions.get(origin)
        if function:
            return function
        declaration: Declaration = self._declaration
        try:
            declaration.read(origin)
        except MalformedError:
            function = self._new_function("", "", Gap.MALFORMED)
        else:
            key = (declaration.name, declaration.linkage_name, declaration.needs_supplement)
            function = self._function_ids.get(key, 0)
            if not function:
                name, linkage_name = self._namer.from_dwarf(key[0], key[1])
                gaps = Gap.MISSING_DWZ if key[2] else 0 if name else Gap.NO_SYMBOL
                function = self._function_ids[key] = self._new_function(name, linkage_name, gaps)
        self._origin_functions.put(origin, function)
        return function

    def _outermost_function(self, source: uint64_t) -> uint64_t:
        """Takes from the function's symbol what its DWARF leaves out."""
        function: uint64_t = self._declared_function(self._source.origins.at(source))
        symbol: uint64_t = self._symbols.spans.find(self._source.entry_points.at(source))
        if not symbol or self._functions.at(3 * function + 1):
            return function
        is_named: cython.bint = self._functions.at(3 * function) != 0
        if is_named and not self._symbols.linkage_names.at(symbol):
            return function
        # Compilers give a static C++ function or a lambda no linkage name, only `operator()`.
        name, linkage_name = self._symbols.function_name(symbol)
        if is_named:
            self._declaration.read(self._source.origins.at(source))
            if to_text(self._declaration.name).partition("<")[0] not in name:
                return function  # the symbol is of other code that the linker folded into this
        gaps: uint64_t = self._functions.at(3 * function + 2) & ~int(Gap.NO_SYMBOL)
        return self._new_function(name, linkage_name, gaps)
