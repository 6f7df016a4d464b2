"""Makes the compact form of results, in which each string appears once and frames are shared.

The same numbering of strings and frames serves for JSON and for the typed `CompactModuleResult`.
It counts from 1, with 0 for none, and in a result each number is one less.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import cython
import msgspec
from cython.cimports.indexer.tables.frames import prefetch
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Sink, Vector
from indexer.tables.symbols import SymbolTable
from symserver.symbolize.batch import REASON_COUNTS, Batch
from symserver.symbolize.hints import hint_for, reason_names
from symserver.symbolize.numbering import FrameNumbers, zeros
from symserver.wire.packed_frames import PackedFrames
from symserver.wire.response import CompactDetails, FrameExtras

# A chunk takes about a millisecond, which is how long it holds up the event loop.
_ADDRESSES_PER_CHUNK = cython.declare(uint64_t, 4096)
# The rows of this many addresses stay in the CPU's cache from their search until they are used.
_READ_AHEAD = cython.declare(uint64_t, 64)
_REASON_COUNTS = cython.declare(Vector, REASON_COUNTS)


@lru_cache(maxsize=512)
def _encode_reasons(reasons: int) -> bytes:
    """Returns the JSON that follows the digits of a key in `reasons`."""
    return b'":' + msgspec.json.encode(reason_names(reasons))


def _signed(vector: Vector) -> list[int]:
    items: cython.p_longlong = cython.cast(cython.p_longlong, vector.data)
    return [items[index] for index in range(vector.size)]


def _unsigned(vector: Vector) -> list[int]:
    return [vector.data[index] for index in range(vector.size)]


def _as_bytes(vector: Vector) -> bytes:
    data: bytes = cython.cast(cython.p_char, vector.data)[: 8 * vector.size] if vector.size else b""
    return data


class CompactEncoder:
    """Call either `members` or `fields`, once, and then `details` if it was made with them.

    Or call `pack` for one range of the addresses after another, and then `packed`.
    """

    def __init__(
        self, batch: Batch, demangle: cython.bint, with_details: cython.bint = False
    ) -> None:
        self._batch = batch
        self._with_details = with_details
        self._frames = FrameNumbers(batch.size, demangle)
        self._frames.with_linkage_names = with_details
        # These are indexed by the position in the request.
        self._results = zeros(batch.size)
        self._reasons = zeros(batch.size)
        self._symbol_names = zeros(batch.size if with_details else 0)
        self._symbol_offsets = zeros(self._symbol_names.size)
        self._symbol_sizes = zeros(self._symbol_names.size)
        self._hints: dict[str, str] = {}
        batch.sort()

    def members(self) -> Iterator[bytes]:
        """Yields the JSON of `frames`, `strings`, `results` and `reasons`, in chunks."""
        sink: Sink = Sink()
        strings: Sink = Sink()
        string_chunks = []
        self._frames.json = sink
        self._frames.keeps_all = self._with_details
        sink.write(b'"frames":[')
        first: uint64_t = 0
        while first < self._batch.size:
            if first:
                yield sink.take()
                string_chunks.append(strings.take())
            old_strings: uint64_t = self._frames.strings.keys.size
            self._number(first, min(first + _ADDRESSES_PER_CHUNK, self._batch.size))
            self._frames.strings.write(old_strings, strings)  # while the CPU has them cached
            first += _ADDRESSES_PER_CHUNK
        yield sink.take() + b'],"strings":['
        yield from string_chunks
        yield strings.take() + b'],"results":'
        sink.signed_list(self._results.data, self._results.size)
        sink.write(b',"reasons":{')
        separator: bytes = b'"'
        position: uint64_t
        for position in range(self._reasons.size):
            if self._reasons.data[position]:
                sink.write(separator)
                sink.decimal(position)
                sink.write(_encode_reasons(self._reasons.data[position]))
                separator = b',"'
        sink.write(b"}")
        yield sink.take()

    def fields(self) -> dict[str, Any]:
        """Returns the same four as Python values."""
        self._number(0, self._batch.size)
        frames = []
        index: uint64_t
        for index in range(self._frames.count):
            row: cython.p_longlong = cython.cast(cython.p_longlong, self._frames.row(index + 1))
            frames.append((row[0], row[1], row[2], row[3], row[4]))
        strings = msgspec.json.decode(self._strings_as_json())
        reasons = {}
        for index in range(self._reasons.size):
            if self._reasons.data[index]:
                reasons[str(index)] = reason_names(self._reasons.data[index])
        results = _signed(self._results)
        return {"frames": frames, "strings": strings, "results": results, "reasons": reasons}

    def pack(self, first: uint64_t, end: uint64_t) -> None:
        self._frames.with_linkage_names = True
        self._number(first, end)

    def packed(self) -> PackedFrames:
        columns = self._frames.words, self._results, self._reasons
        return PackedFrames(self._strings_as_json(), *map(_as_bytes, columns))

    def details(self, extras: dict[int, list[FrameExtras]]) -> CompactDetails:
        batch: Batch = self._batch
        linkage_names: Vector = zeros(self._frames.count)
        index: uint64_t
        for index in range(linkage_names.size):
            linkage_names.data[index] = self._frames.linkage_name_of(index + 1) - 1
        addresses: list[str | None] = []
        for index in range(batch.size):
            addresses.append(None if batch.unknown.get(index) else hex(batch.asked.data[index]))
        return CompactDetails(
            linkage_names=_signed(linkage_names),
            addresses=addresses,
            symbol_names=_signed(self._symbol_names),
            symbol_offsets=_unsigned(self._symbol_offsets),
            symbol_sizes=_unsigned(self._symbol_sizes),
            hints=self._hints,
            ambiguous_symbols=list(batch.ambiguous.values()),
            extras={str(position): frames for position, frames in extras.items()},
        )

    def _strings_as_json(self) -> bytes:
        sink: Sink = Sink()
        sink.write(b"[")
        self._frames.strings.write(0, sink)
        sink.write(b"]")
        return sink.take()

    def _number(self, first: uint64_t, end: uint64_t) -> None:
        """Looks up this range of the sorted addresses, and numbers their frames and strings."""
        batch: Batch = self._batch
        step: uint64_t
        for step in range(first, end):
            if (step - first) % _READ_AHEAD == 0:
                batch.read_ahead(step, min(step + _READ_AHEAD, end))
            position: uint64_t = batch.order.data[step]
            prefetch(self._results.data + position)
            batch.look_up(step, self._with_details)
            self._results.data[position] = self._innermost() - 1
            if batch.reasons:
                self._reasons.data[position] = batch.reasons
                _REASON_COUNTS.put(batch.reasons, _REASON_COUNTS.at(batch.reasons) + 1)
            if self._with_details:
                self._note_details(position, batch.targets.at(step) if batch.symbol else 0)

    def _note_details(self, position: uint64_t, target: uint64_t) -> None:
        batch: Batch = self._batch
        name: uint64_t = 0
        if batch.symbol:
            symbols: SymbolTable = batch.symbols
            self._frames.strings.use(symbols.strings)
            name = self._frames.strings.number(symbols.names.at(batch.symbol))
            asked: uint64_t = target + batch.query.steps_back.at(position)
            self._symbol_offsets.data[position] = asked - symbols.addresses.at(batch.symbol)
            self._symbol_sizes.data[position] = symbols.sizes.at(batch.symbol)
        self._symbol_names.data[position] = name - 1
        if batch.reasons:
            self._hints[str(position)] = hint_for(batch.reasons, batch.detail)

    def _innermost(self) -> uint64_t:
        batch: Batch = self._batch
        if batch.has_row:
            return self._frames.of_chain(batch.table.strings, batch.frame)
        if not batch.symbol:
            return 0
        symbols: SymbolTable = batch.symbols
        function: uint64_t = symbols.functions.at(batch.symbol)
        linkage_name: uint64_t = symbols.linkage_names.at(batch.symbol)
        return self._frames.of_symbol(symbols.strings, function, linkage_name)
