"""Go's own table of functions, lines and inlined calls, which stripping leaves in place.

This reads the formats of Go 1.16, 1.18, and 1.20 and later. The table's header gives the offsets of
    names      NUL-terminated function names
    units      for each compilation unit, its files, as offsets into `files`
    files      NUL-terminated paths
    pc tables  runs of (zigzag change of a value, advance of the pc), both varints
    functions  sorted (entry, offset of the function's record)
A record names the pc tables for its frame size, file, line and inlined call, and its inline tree.
The trees lie outside the table, at an address that only the runtime's `moduledata` knows.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from indexer.base.cursor import Cursor
from indexer.base.errors import MalformedError
from indexer.elf.file import ElfFile
from indexer.elf.image import Image

_GO_VERSIONS = {0xFFFFFFFA: 16, 0xFFFFFFF0: 18, 0xFFFFFFF1: 20}
GO_TABLE_SECTIONS = (".gopclntab", ".data.rel.ro.gopclntab")
_PCDATA_INLINE_INDEX, _FUNCDATA_INLINE_TREE = 2, 3
_NO_OFFSET = 0xFFFFFFFF
# Indexes of words in moduledata. The one with the base of the inline trees varies between releases.
_TEXT_WORD, _TREE_BASE_WORDS = 22, range(36, 48)
_FUNCTIONS_SAMPLED = 200
# A program may embed a few others. Each candidate table costs a search for its moduledata.
_MOST_CANDIDATES = 64


class Function(NamedTuple):
    entry: int
    name: int
    unit: int
    file_table: int
    line_table: int
    inline_table: int
    tree: int | None
    frame_table: int
    flags: int  # always 0 before Go 1.17


class Call(NamedTuple):
    name: int
    # The offset in the function of an instruction with the caller's file, line and inlined call.
    parent_pc: int


def has_go_code(elf: ElfFile) -> bool:
    return any(map(elf.section, (*GO_TABLE_SECTIONS, ".go.buildinfo", ".note.go.buildid"))) or any(
        note.owner == b"Go" for note in elf.notes()
    )


def open_pclntab(elf: ElfFile) -> "Pclntab":
    image = Image(elf)
    for address in islice(_candidates(image), _MOST_CANDIDATES):
        try:
            return Pclntab(image, address)
        except MalformedError:
            continue
    raise MalformedError("the program has no pclntab in the format of Go 1.16 or later")


def _candidates(image: Image) -> Iterator[int]:
    yield from (section.address for section in map(image.elf.section, GO_TABLE_SECTIONS) if section)
    # An external linker merges the table into .data.rel.ro.
    for magic in reversed(_GO_VERSIONS):
        needle = magic.to_bytes(4, "big" if image.elf.big_endian else "little") + bytes(2)
        for address in image.find(needle, image.segments, 4):
            rest = image.elf.loaded_at(address)
            if rest.size >= 8 and rest.read(7, 1)[0] == image.word_size:
                yield address


def decode_pc_table(cursor: Cursor, pc_step: int) -> tuple[list[int], list[int]]:
    """Gives each run's end, as an offset in the function, and its value."""
    ends: list[int] = []
    values: list[int] = []
    end, value = 0, -1
    while (change := cursor.uleb()) or not ends:
        value += ~(change >> 1) if change & 1 else change >> 1
        end += cursor.uleb() * pc_step
        ends.append(end)
        values.append(value)
    return ends, values


class Pclntab:
    def __init__(self, image: Image, address: int) -> None:
        self._image = image
        self._address = address
        header = self._table = image.cursor(address, ".gopclntab")
        self._version = _GO_VERSIONS.get(header.uint(4), 0)
        padding, self.pc_step, word = header.uint(2), header.u8(), header.u8()
        if not self._version or padding or word != image.word_size:
            raise header.error("not a pclntab")
        self.count = header.uint(word)
        header.skip(word if self._version == 16 else 2 * word)
        offsets = [header.uint(word) for _ in range(5)]
        self._names, self._units, self._files, self._pc_tables, self._functions = offsets
        self._field_size = word if self._version == 16 else 4
        header.fork(self._functions).skip(min(2 * self.count * self._field_size, 1 << 62))
        self._moduledata = self._find_moduledata()
        self._text = self._word(_TEXT_WORD) if self._version >= 18 else 0
        self._tree_base: int | None = None
        self.size: int = header.end  # an upper bound, since the table does not state its size

    def entry(self, index: int) -> int:
        """The address of a function. For the index `count`, it is where the last one ends."""
        at = self._functions + 2 * index * self._field_size
        if self._version == 16:
            return self._image.pointer(self._address + at)
        return (self._text + self._at(at).uint(4)) % (1 << 64)

    def function(self, index: int) -> Function:
        size = self._field_size
        start = self._functions + self._at(self._functions + (2 * index + 1) * size).uint(size)
        record = self._at(start + size)
        name, _, _, frame_table, file_table, line_table, table_count, unit = (
            record.uint(4) for _ in range(8)
        )
        record.skip(5 if self._version >= 20 else 1)
        flags, _, data_count = record.u8(), record.u8(), record.u8()
        tables = record.pos
        inline_table = 0
        if table_count > _PCDATA_INLINE_INDEX:
            inline_table = self._at(tables + 4 * _PCDATA_INLINE_INDEX).uint(4)
        tree = None
        if data_count > _FUNCDATA_INLINE_TREE:
            at = tables + 4 * table_count
            at += -(self._address + at) % size + _FUNCDATA_INLINE_TREE * size
            if self._version == 16:
                tree = self._image.pointer(self._address + at) or None
            elif (offset := self._at(at).uint(4)) != _NO_OFFSET:
                tree = offset
        tables_of_lines = file_table, line_table, inline_table
        return Function(self.entry(index), name, unit, *tables_of_lines, tree, frame_table, flags)

    def name(self, offset: int) -> bytes:
        return self._at(self._names + offset).string()

    def file(self, unit: int, number: int) -> bytes:
        offset = self._at(self._units + 4 * (unit + number)).uint(4)
        return b"" if offset == _NO_OFFSET else self._at(self._files + offset).string()

    def values(self, table: int) -> tuple[list[int], list[int]]:
        cursor = self._at(self._pc_tables + table)
        return decode_pc_table(cursor, self.pc_step) if table else ([], [])

    def encoded_values(self, table: int) -> bytes:
        """A pc table as it is stored."""
        start = self._pc_tables + table
        decode_pc_table(cursor := self._at(start), self.pc_step)
        return self._image.elf.loaded_at(self._address).read(start, cursor.pos - start)

    def call(self, function: Function, index: int) -> Call:
        if self._tree_base is None:
            self._tree_base = self._find_tree_base() if self._version >= 18 else 0
        return self._call(self._tree_base, function, index)

    def _call(self, base: int, function: Function, index: int) -> Call:
        if function.tree is None:
            raise MalformedError(".gopclntab: a function has inlined calls, but no tree of them")
        size, name_at = (16, 4) if self._version >= 20 else (20, 12)
        cursor = self._image.cursor(base + function.tree + index * size + name_at, "an inline tree")
        return Call(cursor.uint(4), cursor.uint(4))

    def _at(self, offset: int) -> Cursor:
        if offset > self._table.end:
            raise MalformedError(f".gopclntab: offset {offset:#x} is past the end")
        return self._table.fork(offset)

    def _word(self, number: int) -> int:
        return self._image.pointer(self._moduledata + number * self._image.word_size)

    def _find_moduledata(self) -> int:
        """Recognises moduledata by its first two words, which point to the header and the names."""
        for address in self._image.pointers_to(self._address):
            if self._image.pointer(address + self._image.word_size) == self._address + self._names:
                return address
        raise MalformedError("no moduledata points to the pclntab")

    def _find_tree_base(self) -> int:
        functions = map(self.function, range(min(self.count, _FUNCTIONS_SAMPLED)))
        sample = [f for f in functions if f.tree is not None and f.inline_table]
        for base in map(self._word, _TREE_BASE_WORDS):
            if sample and all(self._is_tree(base, function) for function in sample):
                return base
        raise MalformedError(".gopclntab: the inline trees cannot be found")

    def _is_tree(self, base: int, function: Function) -> bool:
        """Whether the last call has a name, and a caller that lies in the function before it."""
        ends, indexes = self.values(function.inline_table)
        if max(indexes) < 0:
            return True
        try:
            call = self._call(base, function, max(indexes))
            starts_name = call.name > 0 and self._at(self._names + call.name - 1).u8() == 0
        except MalformedError:
            return False
        return starts_name and call.name < self._units - self._names and call.parent_pc < ends[-1]
