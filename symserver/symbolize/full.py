"""Writes results in the full form, straight from the tables to JSON."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import cython
import msgspec
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Sink, Vector
from indexer.tables.frames import FrameCursor
from indexer.tables.strings import Strings
from indexer.tables.symbols import SymbolTable
from symserver.symbolize.batch import REASON_COUNTS, Batch
from symserver.symbolize.hints import hint_for, reason_names
from symserver.wire.response import FrameExtras

# A chunk takes about a millisecond to write, which is how long it holds up the event loop.
_CHUNK_SIZE = cython.declare(uint64_t, 256 * 1024)
_REASON_COUNTS = cython.declare(Vector, REASON_COUNTS)


@lru_cache(maxsize=512)
def _encode_explanation(reasons: int, detail: str) -> bytes:
    members = {"reasons": reason_names(reasons), "hint": hint_for(reasons, detail)}
    return b"," + msgspec.json.encode(members)[1:-1]


def frame_places(batch: Batch, position: uint64_t) -> list[tuple[int, int]]:
    """Returns the file and line of each frame at this position. A file indexes `batch.table`."""
    batch.look_up(position, False)
    if not batch.has_row:
        return [(0, 0)] if batch.symbol else []
    frame: FrameCursor = batch.frame
    places = [(frame.file, frame.line)]
    while frame.to_caller():
        places.append((frame.file, frame.line))
    return places


class FullEncoder:
    def __init__(
        self,
        batch: Batch,
        demangle: cython.bint,
        extras: dict[int, list[FrameExtras]] | None = None,
    ) -> None:
        """`extras` has, by position, further fields for each of its frames."""
        self._extras = extras or {}
        self._batch = batch
        self._sink = Sink()
        self._demangle = demangle

    def members(self) -> Iterator[bytes]:
        """The `results` member of a module's object, in chunks."""
        sink: Sink = self._sink
        self._batch.search_ahead()
        sink.write(b'"results":[')
        position: uint64_t
        for position in range(self._batch.size):
            sink.write(b",{" if position else b"{")
            self._result(position)
            if sink.size >= _CHUNK_SIZE:
                yield sink.take()
        sink.write(b"]")
        yield sink.take()

    def lines(self, module: int, positions: Sequence[int]) -> Iterator[bytes]:
        """A line of NDJSON for each of these positions, in chunks."""
        sink: Sink = self._sink
        opening: bytes = b'{"type":"result","module":%d,"index":' % module
        position: uint64_t
        for position in positions:
            sink.write(opening)
            sink.decimal(position)
            sink.write(b",")
            self._result(position)
            sink.write(b"\n")
            if sink.size >= _CHUNK_SIZE:
                yield sink.take()
        if sink.size:
            yield sink.take()

    def _result(self, position: uint64_t) -> None:
        batch: Batch = self._batch
        sink: Sink = self._sink
        batch.look_up(position, True)
        if not (batch.unknown.size and batch.unknown.get(position)):
            sink.write(b'"address":"0x')
            sink.hexadecimal(batch.asked.at(position))
            sink.write(b'",')
        if batch.symbol:
            self._symbol(position)
        sink.write(b'"frames":[')
        if batch.has_row:
            self._frames(position)
        elif batch.symbol:
            symbols: SymbolTable = batch.symbols
            function: uint64_t = symbols.functions.at(batch.symbol)
            sink.write(b"{")
            self._names(symbols.strings, function, symbols.linkage_names.at(batch.symbol))
            self._end_frame(position, 0, False)
        sink.write(b"]")
        if batch.reasons:
            _REASON_COUNTS.put(batch.reasons, _REASON_COUNTS.at(batch.reasons) + 1)
            sink.write(_encode_explanation(batch.reasons, batch.detail))
        sink.write(b"}")

    def _symbol(self, position: uint64_t) -> None:
        batch: Batch = self._batch
        sink: Sink = self._sink
        symbols: SymbolTable = batch.symbols
        asked: uint64_t = batch.targets.at(position) + batch.query.steps_back.at(position)
        sink.write(b'"symbol":{"name":')
        symbols.strings.write(symbols.names.at(batch.symbol), sink)
        sink.write(b',"offset":')
        sink.decimal(asked - symbols.addresses.at(batch.symbol))
        if symbols.sizes.at(batch.symbol):
            sink.write(b',"size":')
            sink.decimal(symbols.sizes.at(batch.symbol))
        sink.write(b"},")

    def _frames(self, position: uint64_t) -> None:
        sink: Sink = self._sink
        frame: FrameCursor = self._batch.frame
        strings: Strings = self._batch.table.strings
        depth: uint64_t = 0
        while True:
            sink.write(b"{")
            self._names(strings, frame.function, frame.linkage_name)
            if frame.file:
                sink.write(b'"file":')
                strings.write(frame.file, sink)
                if frame.line:
                    sink.write(b',"line":')
                    sink.decimal(frame.line)
                if frame.column:
                    sink.write(b',"column":')
                    sink.decimal(frame.column)
                sink.write(b",")
            inlined: cython.bint = frame.to_caller()
            self._end_frame(position, depth, inlined)
            if not inlined:
                return
            depth += 1

    def _end_frame(self, position: uint64_t, depth: uint64_t, inlined: cython.bint) -> None:
        if self._extras and position in self._extras and self._extras[position][depth]:
            self._sink.write(msgspec.json.encode(self._extras[position][depth])[1:-1] + b",")
        self._sink.write(b'"inlined":true},' if inlined else b'"inlined":false}')

    def _names(self, strings: Strings, function: uint64_t, linkage_name: uint64_t) -> None:
        sink: Sink = self._sink
        if not function:
            return
        sink.write(b'"function":')
        strings.write(function if self._demangle else linkage_name or function, sink)
        if linkage_name and self._demangle:
            sink.write(b',"linkage_name":')
            strings.write(linkage_name, sink)
        sink.write(b",")
