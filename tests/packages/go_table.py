"""Writes small programs that hold only a pclntab, in the layouts of Go's runtime/symtab.go."""

import struct
from typing import NamedTuple

from indexer.elf.pclntab import open_pclntab
from tests.packages.handmade import Section, elf_of

TEXT = 0x1000
_TABLE, _TREES, _MODULEDATA = 0x1000000, 0x2000000, 0x3000000
_MAGICS = {16: 0xFFFFFFFA, 18: 0xFFFFFFF0, 20: 0xFFFFFFF1}


class GoFunction(NamedTuple):
    name: bytes
    # Runs, as where each ends and its value.
    files: list[tuple[int, bytes]]
    lines: list[tuple[int, int]]
    inlined: list[tuple[int, int]]
    calls: list[tuple[bytes, int]]  # name, and the offset of an instruction of the caller


def cut_out(elf, prefix):
    """The functions of a real program whose names start with `prefix`."""
    table = open_pclntab(elf)
    for function in map(table.function, range(table.count)):
        if (name := table.name(function.name)).startswith(prefix):
            tables = (function.file_table, function.line_table, function.inline_table)
            files, lines, inlined = (list(zip(*table.values(t), strict=True)) for t in tables)
            count = 1 + max((index for _, index in inlined), default=-1)
            calls = [table.call(function, index) for index in range(count)]
            files = [(end, table.file(function.unit, number)) for end, number in files]
            calls = [(table.name(call.name), call.parent_pc) for call in calls]
            yield GoFunction(name, files, lines, inlined, calls)


class _Pool(bytearray):
    def add(self, item):
        if (at := self.find(b"\0" + item + b"\0") + 1) == 0:
            at = len(self)
            self += item + b"\0"
        return at


def _varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _runs(runs):
    encoded, position, last = bytearray(), 0, -1
    for end, value in runs:
        change = value - last
        encoded += _varint(2 * change if change >= 0 else -2 * change - 1) + _varint(end - position)
        position, last = end, value
    return bytes(encoded)


def program_of(functions, version=18):
    names, files, runs, trees = _Pool(1), _Pool(1), _Pool(1), bytearray()
    paths = list({path: None for function in functions for _, path in function.files})
    units = b"".join(struct.pack("<I", files.add(path)) for path in paths)
    field, entry = ("Q", TEXT) if version == 16 else ("I", 0)
    pair = struct.Struct("<" + 2 * field)
    index, records = bytearray(), bytearray()
    for function in functions:
        index += pair.pack(entry, pair.size * (len(functions) + 1) + len(records))
        numbered = [(end, paths.index(path)) for end, path in function.files]
        tables = [runs.add(_runs(table)) for table in (numbered, function.lines)]
        records += struct.pack(f"<{field}I12x4I", entry, names.add(function.name), *tables, 3, 0)
        records += bytes(7 if version == 20 else 3) + b"\4"
        records += struct.pack("<8xI", runs.add(_runs(function.inlined)) if function.calls else 0)
        records += bytes(-len(records) % 8 if version == 16 else 0)
        records += struct.pack(f"<4{field}", 0, 0, 0, len(trees) + _TREES * (version == 16))
        for name, parent_pc in function.calls:
            trees += struct.pack(
                "<4xII4x" if version == 20 else "<12xII", names.add(name), parent_pc
            )
        entry += function.lines[-1][0]
    words = [len(functions), len(paths)] + [TEXT] * (version != 16)
    body = b""
    start = 8 + 8 * (len(words) + 5)
    for part in (names, units, files, runs, index + pair.pack(entry, 0) + records):
        words.append(start + len(body))
        body += part + bytes(-len(part) % 8)
    table = struct.pack(f"<I2xBB{len(words)}Q", _MAGICS[version], 1, 8, *words) + body
    moduledata = {0: _TABLE, 1: _TABLE + start, 22: TEXT, 38: _TREES}
    data = b"".join(struct.pack("<Q", moduledata.get(word, 0)) for word in range(48))
    return elf_of(
        Section(".gopclntab", table, flags=2, address=_TABLE),
        Section(".rodata", bytes(trees), flags=2, address=_TREES),
        Section(".noptrdata", data, flags=3, address=_MODULEDATA),
        Section(".text", bytes(16), flags=6, address=TEXT),
        loads=(1, 2, 3),
    )
