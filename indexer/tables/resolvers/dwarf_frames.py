"""Merges a DWARF unit's scopes and line rows into frames."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap, Vector
from indexer.base.errors import LimitError, MalformedError
from indexer.base.spans import SpanBuilder, SpanMap
from indexer.base.text import to_text
from indexer.dwarf.depth import too_deeply_nested
from indexer.dwarf.lines import LineTable
from indexer.dwarf.names import Declaration
from indexer.dwarf.scopes import Scopes
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.reasons import Reason
from indexer.tables.symbols import SymbolTable

_ROWS_COMPARED = cython.declare(uint64_t, 32)
_FAR_OFF = cython.declare(uint64_t, 1 << 20)


class FrameBuilder:
    """Reads and writes only those scopes, names and files that some row uses."""

    def __init__(self, writer: FrameWriter, symbols: SymbolTable, max_depth: uint64_t) -> None:
        self._max_depth = max_depth
        self._over_limit = IntMap()
        self._writer = writer
        self._symbols = symbols
        self._namer = symbols.namer
        self._function_ids: dict[tuple[bytes, bytes, bool], int] = {}
        self._symbol_scopes = IntMap()
        self._chain = Vector()
        self._last_row: uint64_t = 0

    def add_unit(
        self,
        ranges: list[tuple[int, int]],
        scopes: Scopes,
        lines: LineTable,
        declaration: Declaration,
    ) -> None:
        self._source = scopes
        self._lines = lines
        self._declaration = declaration
        self._origin_functions = IntMap()
        self._scope_ids = Vector()
        self._scope_ids.resize(scopes.parents.size)
        self._depths = Vector()
        self._depths.resize(scopes.parents.size)
        self._file_ids = Vector()  # these are stored plus 1, so that 0 means "not looked up yet"
        self._file_ids.resize(lines.file_count())
        self._sequences = self._map_sequences()
        for low, high in ranges:
            self._add_range(low, high)

    def _map_sequences(self) -> SpanMap:
        lines: LineTable = self._lines
        order: Vector = lines.starts.order()
        claims: SpanBuilder = SpanBuilder()
        at: uint64_t = 0
        while at < order.size:
            best: uint64_t = order.at(at)
            start: uint64_t = lines.starts.at(best)
            at += 1
            while at < order.size and lines.starts.at(order.at(at)) == start:
                if self._misfit(order.at(at)) < self._misfit(best):
                    best = order.at(at)
                at += 1
            # Linkers leave discarded code at 0 too, so a sequence there may belong to no function.
            if start or self._source.spans.find(0) or not self._source.has_discarded:
                claims.add(start, lines.ends.at(best), best + 1)
        return claims.build()

    def _misfit(self, sequence: uint64_t) -> uint64_t:
        """Scores how far a sequence's first lines are from where its functions are declared.

        Functions that the linker folded into one each keep their sequence. The names and the
        lines must come from the same one.
        """
        lines: LineTable = self._lines
        first: uint64_t = lines.first_rows.at(sequence)
        last: uint64_t = min(lines.first_rows.at(sequence + 1), first + _ROWS_COMPARED)
        total: uint64_t = 0
        row: uint64_t
        for row in range(first, last):
            scope: uint64_t = self._source.spans.find(lines.addresses.at(row))
            if scope and lines.lines.at(row):
                try:
                    self._declaration.read(self._source.origins.at(scope))
                except LimitError:  # this is reported when the scope itself is added
                    continue
                # A line above the declaration wraps around, and so counts as far off.
                total += min(lines.lines.at(row) - self._declaration.line, _FAR_OFF)
        return total * _ROWS_COMPARED // (last - first)

    def _add_range(self, low: uint64_t, high: uint64_t) -> None:
        scopes: SpanMap = self._source.spans
        sequences: SpanMap = self._sequences
        symbols: SpanMap = self._symbols.spans
        scope_at: uint64_t = scopes.position(low)
        sequence_at: uint64_t = sequences.position(low)
        while low < high:
            scope_end: uint64_t = scopes.end(scope_at)
            sequence_end: uint64_t = sequences.end(sequence_at)
            end: uint64_t = min(high, scope_end, sequence_end)
            scope: uint64_t = scopes.owner(scope_at)
            if scope:
                scope = self._scope(scope)
            else:  # this is assembly, or padding, which keeps the line before it but gets no name
                symbol_at: uint64_t = symbols.position(low)
                end = min(end, symbols.end(symbol_at))
                scope = self._symbol_scope(symbols.owner(symbol_at))
            self._add_lines(low, end, scope, sequences.owner(sequence_at))
            low = end
            scope_at += low == scope_end
            sequence_at += low == sequence_end

    def _add_lines(
        self, low: uint64_t, high: uint64_t, scope: uint64_t, sequence: uint64_t
    ) -> None:
        # Without its inlined calls, a line would seem to be the outermost function's.
        if not sequence or (self._over_limit.size and self._over_limit.get(scope)):
            self._writer.add_row(low, scope, 0, 0, 0)
            return
        lines: LineTable = self._lines
        stop: uint64_t = lines.first_rows.at(sequence)
        # Most spans start where the one before ended, which spares the search.
        row: uint64_t = self._last_row
        follows: cython.bint = lines.first_rows.data[sequence - 1] <= row and row + 1 < stop
        if follows and lines.addresses.data[row + 1] == low:
            row += 1
        elif not (follows and lines.addresses.data[row] <= low < lines.addresses.data[row + 1]):
            row = lines.row_at(sequence - 1, low)
        while row < stop and lines.addresses.data[row] < high:
            self._writer.add_row(
                max(low, lines.addresses.data[row]),
                scope,
                self._file(lines.file_numbers.data[row]),
                lines.lines.data[row],
                lines.columns.data[row],
            )
            self._last_row = row
            row += 1

    def _file(self, number: uint64_t) -> uint64_t:
        if number >= self._file_ids.size:
            return 0
        if not self._file_ids.data[number]:
            path: str = to_text(self._lines.files.path(number))
            self._file_ids.data[number] = self._writer.strings.add(path) + 1
        stored: uint64_t = self._file_ids.data[number]
        return stored - 1

    def _scope(self, source: uint64_t) -> uint64_t:
        """Adds one of the unit's scopes and its callers to the table, and returns its number."""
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
            try:
                self._scope_ids.put(link, self._add_scope(link))
            except LimitError as error:
                self._scope_ids.put(link, self._writer.add_over_limit(str(error)))
                self._over_limit.put(self._scope_ids.at(link), 1)
        return self._scope_ids.at(source)

    def _add_scope(self, source: uint64_t) -> uint64_t:
        scopes: Scopes = self._source
        parent: uint64_t = scopes.parents.at(source)
        if not parent:
            return self._writer.add_scope(self._outermost_function(source), 0, 0, 0, 0)
        caller: uint64_t = self._scope_ids.at(parent)
        if self._over_limit.size and self._over_limit.get(caller):
            return caller
        self._depths.put(source, self._depths.at(parent) + 1)
        if self._depths.at(source) > self._max_depth:
            raise too_deeply_nested("inlined calls", self._max_depth)
        function: uint64_t = self._declared_function(scopes.origins.at(source))
        file: uint64_t = self._file(scopes.call_files.at(source))
        line: uint64_t = scopes.call_lines.at(source)
        return self._writer.add_scope(function, caller, file, line, scopes.call_columns.at(source))

    def _symbol_scope(self, symbol: uint64_t) -> uint64_t:
        if symbol and not self._symbol_scopes.get(symbol):
            name, linkage_name = self._symbols.function_name(symbol)
            function: uint64_t = self._writer.add_function(name, linkage_name, 0)
            self._symbol_scopes.put(symbol, self._writer.add_scope(function, 0, 0, 0, 0))
        return self._symbol_scopes.get(symbol)

    def _declared_function(self, origin: uint64_t) -> uint64_t:
        function: uint64_t = self._origin_functions.get(origin)
        if function:
            return function
        declaration: Declaration = self._declaration
        try:
            declaration.read(origin)
        except MalformedError:
            function = self._writer.add_function("", "", Reason.MALFORMED)
        else:
            key = (declaration.name, declaration.linkage_name, declaration.needs_supplement)
            function = self._function_ids.get(key, 0)
            if not function:
                name, linkage_name = self._namer.from_dwarf(key[0], key[1])
                reasons = Reason.MISSING_DWZ if key[2] else 0 if name else Reason.NO_SYMBOL
                function = self._function_ids[key] = self._writer.add_function(
                    name, linkage_name, reasons
                )
        self._origin_functions.put(origin, function)
        return function

    def _outermost_function(self, source: uint64_t) -> uint64_t:
        """Adds a function that is not inlined, taking any name that DWARF lacks from its symbol."""
        function: uint64_t = self._declared_function(self._source.origins.at(source))
        symbol: uint64_t = self._symbols.spans.find(self._source.entry_points.at(source))
        if not symbol or self._writer.linkage_names.at(function):
            return function
        is_named: cython.bint = self._writer.names.at(function) != 0
        if is_named and not self._symbols.linkage_names.at(symbol):
            return function
        # Compilers give a static C++ function or a lambda no linkage name, only `operator()`.
        name, linkage_name = self._symbols.function_name(symbol)
        if is_named:
            self._declaration.read(self._source.origins.at(source))
            if to_text(self._declaration.name).partition("<")[0] not in name:
                return function  # the symbol names another function, folded into this one
        reasons: uint64_t = self._writer.reasons.at(function) & ~int(Reason.NO_SYMBOL)
        return self._writer.add_function(name, linkage_name, reasons)
