"""The container of every table: a small header, then arrays that are read without copying.

    4 bytes: header size; header, as MessagePack: (facts, {name: (offset, size, width)}); arrays

Arrays start at multiples of 8, counted from the padded end of the header.
"""

from collections.abc import Mapping
from typing import TypeVar

import msgspec

from indexer.base.arrays import Column
from indexer.base.source import Bytes

Facts = TypeVar("Facts")


def pack(facts: object, columns: Mapping[str, Column]) -> bytes:
    index = {}
    parts: list[Bytes] = []
    offset = 0
    for name, column in columns.items():
        size = len(column.buffer)
        index[name] = (offset, size, column.width)
        parts += [column.buffer, bytes(-size % 8)]
        offset += size + -size % 8
    header = msgspec.msgpack.encode((facts, index))
    padding = bytes(-(4 + len(header)) % 8)
    return b"".join([len(header).to_bytes(4, "little"), header, padding, *parts])


def unpack(data: Bytes, facts_type: type[Facts]) -> tuple[Facts, dict[str, Column]]:
    view = memoryview(data)
    header_end = 4 + int.from_bytes(view[:4], "little")
    facts, index = msgspec.msgpack.decode(
        view[4:header_end], type=tuple[msgspec.Raw, dict[str, tuple[int, int, int]]]
    )
    arrays = view[header_end + -header_end % 8 :]
    columns = {
        name: Column(arrays[offset : offset + size], width)
        for name, (offset, size, width) in index.items()
    }
    return msgspec.msgpack.decode(facts, type=facts_type), columns
