"""Writes results in the compact form, in which each string appears once and frames are shared.

Here ids count from 1 and 0 is none; on the wire each is one less. They are given out by content,
so the JSON is the same however the units are spread over tables.
"""

from collections.abc import Iterator

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import IntMap, Sink, Vector
from indexer.tables.frames import FrameCursor
from indexer.tables.strings import StringPool, Strings
from indexer.tables.symbols import SymbolTable
from symserver.symbolize.batch import GAP_COUNTS, Batch
from symserver.symbolize.hints import encode_reasons

# About a millisecond of work, which is how long a chunk holds up the event loop.
_ADDRESSES_PER_CHUNK = cython.declare(uint64_t, 4096)
# Addresses are taken in order, so equal frames come close together. This many fit the CPU's cache.
_FRAMES_REMEMBERED = cython.declare(uint64_t, 1800)
_CHUNK_SIZE = cython.declare(uint64_t, 256 * 1024)
_MIX = cython.declare(uint64_t, 0x100000001B3)
_GAP_COUNTS = cython.declare(Vector, GAP_COUNTS)


class Memo:
    """What one table's strings have already become."""

    def __init__(self, strings: Strings, number: uint64_t) -> None:
        self.strings = strings
        self.number = number
        self.string_ids = IntMap()


_NO_MEMO = Memo(Strings(StringPool().columns()), 0)


class CompactEncoder:
    def __init__(self, batch: Batch, demangle: cython.bint) -> None:
        self._batch = batch
        self._demangle = demangle
        self._string_ids = IntMap()  # by a checksum of the string
        self._known_strings = Vector()  # where each was first seen: a memo's number, and an index
        self._memo_list: list[Memo] = []
        self._memos: dict[Strings, Memo] = {}
        self._frame_ids = IntMap()  # by a hash of the frame
        self._callers = IntMap()  # the frame that a scope of the current table is inlined into
        self._current = _NO_MEMO
        self._string_chunks: list[bytes] = []
        self._frames = Vector()  # three words each
        self._chain = Vector()
        self._fields = Vector([0] * 5)
        self._strings_json = Sink()
        self._frames_json = Sink()

    def members(self) -> Iterator[bytes]:
        """The `frames`, `strings`, `results` and `reasons` members of a module's object."""
        batch: Batch = self._batch
        innermost: Vector = Vector()
        gaps: Vector = Vector()
        innermost.resize(batch.size)
        gaps.resize(batch.size)
        self._frames_json.write(b'"frames":[')
        batch.sort()
        step: uint64_t
        for step in range(batch.size):
            if self._frame_ids.size > _FRAMES_REMEMBERED:
                self._frame_ids.clear()
                self._callers.clear()
            batch.look_up(step, False)
            position: uint64_t = batch.order.data[step]
            innermost.data[position] = self._innermost() - 1
            gaps.data[position] = batch.gaps
            if (step + 1) % _ADDRESSES_PER_CHUNK == 0:
                yield self._frames_json.take()
        yield self._frames_json.take() + b'],"strings":['
        yield from self._string_chunks
        yield self._strings_json.take() + b'],"results":'
        sink: Sink = Sink()
        sink.signed_list(innermost.data, batch.size)
        sink.write(b',"reasons":{')
        separator: bytes = b'"'
        for step in range(batch.size):
            if gaps.data[step]:
                _GAP_COUNTS.put(gaps.data[step], _GAP_COUNTS.at(gaps.data[step]) + 1)
                sink.write(separator)
                sink.decimal(step)
                sink.write(b'":')
                sink.write(encode_reasons(gaps.data[step]))
                separator = b',"'
        sink.write(b"}")
        yield sink.take()

    def _innermost(self) -> uint64_t:
        batch: Batch = self._batch
        memo: Memo
        if not batch.has_row:
            if not batch.symbol:
                return 0
            symbols: SymbolTable = batch.symbols
            name: uint64_t = self._function(
                self._memo(symbols.strings),
                symbols.functions.at(batch.symbol),
                symbols.linkage_names.at(batch.symbol),
            )
            return self._frame(name, 0, 0, 0, 0)
        # Outwards until a scope whose caller is known, then back inwards to number the frames.
        if self._current.strings is not batch.table.strings:
            self._current = self._memo(batch.table.strings)
            self._callers.clear()
        memo = self._current
        frame: FrameCursor = batch.frame
        chain: Vector = self._chain
        chain.size = 0
        while True:
            chain.push(frame.scope)
            chain.push(self._function(memo, frame.function, frame.linkage_name))
            chain.push(self._string(memo, frame.file))
            chain.push(frame.line)
            chain.push(frame.column)
            outer: uint64_t = self._callers.get(frame.scope) if frame.caller else 0
            if outer or not frame.to_caller():
                break
        while chain.size:
            chain.size -= 5
            link: cython.p_ulonglong = chain.data + chain.size
            if outer:
                self._callers.put(link[0], outer)
            outer = self._frame(link[1], link[2], link[3], link[4], outer)
        return outer

    def _memo(self, strings: Strings) -> Memo:
        memo = self._memos.get(strings)
        if memo is None:
            memo = self._memos[strings] = Memo(strings, len(self._memo_list))
            self._memo_list.append(memo)
        return memo

    def _function(self, memo: Memo, function: uint64_t, linkage_name: uint64_t) -> uint64_t:
        return self._string(memo, function if self._demangle else linkage_name or function)

    def _string(self, memo: Memo, index: uint64_t) -> uint64_t:
        number: uint64_t = memo.string_ids.get(index)
        if number or not index:
            return number
        known: Vector = self._known_strings
        key: uint64_t = memo.strings.checksum(index)
        number = self._string_ids.get(key)
        while number:
            other: Memo = self._memo_list[known.data[2 * number - 2]]
            if memo.strings.equals(index, other.strings, known.data[2 * number - 1]):
                break
            key += 1  # another string has this checksum
            number = self._string_ids.get(key)
        if not number:
            known.push(memo.number)
            known.push(index)
            number = known.size // 2
            self._string_ids.put(key, number)
            if number > 1:
                self._strings_json.write(b",")
            memo.strings.write(index, self._strings_json)
            if self._strings_json.size >= _CHUNK_SIZE:
                self._string_chunks.append(self._strings_json.take())
        memo.string_ids.put(index, number)
        return number

    def _frame(
        self, function: uint64_t, file: uint64_t, line: uint64_t, column: uint64_t, caller: uint64_t
    ) -> uint64_t:
        names: uint64_t = function << 32 | file
        place: uint64_t = line << 32 | column
        key: uint64_t = ((names * _MIX + place) * _MIX + caller) * _MIX
        frames: Vector = self._frames
        number: uint64_t = self._frame_ids.get(key)
        while number:
            known: cython.p_ulonglong = frames.data + 3 * (number - 1)
            if known[0] == names and known[1] == place and known[2] == caller:
                return number
            key += 1  # another frame has this hash
            number = self._frame_ids.get(key)
        sink: Sink = self._frames_json
        if frames.size:
            sink.write(b",")
        fields: cython.p_ulonglong = self._fields.data
        fields[0], fields[1], fields[4] = function - 1, file - 1, caller - 1
        fields[2], fields[3] = line, column
        sink.signed_list(fields, 5)
        frames.push(names)
        frames.push(place)
        frames.push(caller)
        self._frame_ids.put(key, frames.size // 3)
        return frames.size // 3
