"""Writes ELF, DWARF, Go's pclntab and blobs, without a compiler and without the product.

The recorded catalogs and digests depend on every byte of the first three, so add to this module,
but never change what it already writes.
"""

import struct
import zlib
from typing import NamedTuple

import zstandard


def uleb(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + uleb(value >> 7)


def sized(content):
    return struct.pack("<I", len(content)) + content


def text(string):
    return string.encode() + b"\0"


class Strings(bytearray):
    def __init__(self):
        super().__init__(b"\0")

    def add(self, item):
        offset = len(self)
        self.extend(text(item) if isinstance(item, str) else item + b"\0")
        return offset


PROGBITS, SYMTAB, STRTAB, NOTE, NOBITS = 1, 2, 3, 7, 8
WRITE, ALLOC, EXECUTE, COMPRESSED = 1, 2, 4, 0x800


class Section(NamedTuple):
    name: str
    content: bytes
    type: int = PROGBITS
    flags: int = 0
    address: int = 0


def elf(*sections, kind=2):
    """For x86-64. Sections count from 1, and each that is loaded has a segment of its own."""
    names = Strings()
    offsets = [names.add(name) for name in [*(s.name for s in sections), ".shstrtab"]]
    sections = [*sections, Section(".shstrtab", bytes(names), STRTAB)]
    loads = sum(bool(s.flags & ALLOC) for s in sections)
    start = 64 + 56 * loads
    segments, body, rows = b"", b"", bytes(64)
    for number, (name, s) in enumerate(zip(offsets, sections, strict=True), 1):
        at, size = start + len(body), len(s.content)
        stored = b"" if s.type == NOBITS else s.content
        body += stored + bytes(-len(stored) % 8)
        link, info, entry_size = (number + 1, 1, 24) if s.type == SYMTAB else (0, 0, 0)
        fields = (name, s.type, s.flags, s.address, at, size, link, info, 1, entry_size)
        rows += struct.pack("<IIQQQQIIQQ", *fields)
        if s.flags & ALLOC:
            access = 4 | 2 * bool(s.flags & WRITE) | bool(s.flags & EXECUTE)
            extent = (at, s.address, s.address, len(stored), size)
            segments += struct.pack("<II6Q", 1, access, *extent, 1)
    fields = (kind, 62, 1, 0, 64 * bool(loads), start + len(body), 0, 64, 56, loads, 64)
    counts = (len(sections) + 1, len(sections))
    header = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", *fields, *counts)
    return header + segments + body + rows


def note(name, owner, kind, content):
    header = struct.pack("<III4s", 4, len(content), kind, owner)
    return Section(name, header + content + bytes(-len(content) % 4), NOTE)


def symbol_table(functions):
    """Each is a name, an address and a size, in section 1."""
    names, rows = Strings(), bytes(24)
    for name, address, size in functions:
        rows += struct.pack("<IBxHQQ", names.add(name), 0x12, 1, address, size)
    return Section(".symtab", rows, SYMTAB), Section(".strtab", bytes(names), STRTAB)


def compressed(section):
    """In deflate's stored blocks, because compressors differ between machines."""
    data = section.content
    stream = b"\x78\x01"
    for at in range(0, len(data), 0xFFFF):
        block = data[at : at + 0xFFFF]
        is_last = at + len(block) == len(data)
        stream += struct.pack("<BHH", is_last, len(block), len(block) ^ 0xFFFF) + block
    stream += struct.pack(">I", zlib.adler32(data))
    header = struct.pack("<IIQQ", 1, 0, len(data), 1)
    return section._replace(content=header + stream, flags=COMPRESSED)


_TAGS = {
    "compile_unit": 0x11,
    "inlined_subroutine": 0x1D,
    "partial_unit": 0x3C,
    "skeleton_unit": 0x4A,
    "subprogram": 0x2E,
}
_ATTRIBUTES = {
    "name": 0x03,
    "stmt_list": 0x10,
    "low_pc": 0x11,
    "high_pc": 0x12,
    "language": 0x13,
    "comp_dir": 0x1B,
    "inline": 0x20,
    "abstract_origin": 0x31,
    "call_column": 0x57,
    "call_file": 0x58,
    "call_line": 0x59,
    "linkage_name": 0x6E,
    "addr_base": 0x73,
    "dwo_name": 0x76,
}
# Each form's number, and how `struct` packs its value.
_FORMS = {
    "addr": (0x01, "<Q"),
    "data4": (0x06, "<I"),
    "data1": (0x0B, "<B"),
    "strp": (0x0E, "<I"),
    "ref4": (0x13, "<I"),
    "sec_offset": (0x17, "<I"),
    "addrx1": (0x29, "<B"),
    "GNU_ref_alt": (0x1F20, "<I"),
    "GNU_strp_alt": (0x1F21, "<I"),
}


class Unit:
    """A DWARF unit, in which each entry has an abbreviation of its own."""

    def __init__(self, version, unit_type=1, dwo_id=b""):
        rest = struct.pack("<BBI", unit_type, 8, 0) if version == 5 else struct.pack("<IB", 0, 8)
        self._info = struct.pack("<H", version) + rest + dwo_id
        self._abbreviations = []

    def add(self, tag, children=False, **attributes):
        """The entry's offset. A value is a string, a byte, or a form's name and a number."""
        offset, code = 4 + len(self._info), uleb(len(self._abbreviations) + 1)
        abbreviation = code + uleb(_TAGS[tag]) + bytes([children])
        self._info += code
        for name, value in attributes.items():
            if isinstance(value, str):
                form, data = 0x08, text(value)
            else:
                form_name, number = ("data1", value) if isinstance(value, int) else value
                form, layout = _FORMS[form_name]
                data = struct.pack(layout, number)
            abbreviation += uleb(_ATTRIBUTES[name]) + uleb(form)
            self._info += data
        self._abbreviations.append(abbreviation + b"\0\0")
        return offset

    def end(self):
        self._info += b"\0"

    def sections(self, suffix=""):
        return [
            Section(f".debug_info{suffix}", sized(self._info)),
            Section(f".debug_abbrev{suffix}", b"".join(self._abbreviations) + b"\0"),
        ]


def line_table(version, directory, files, rows, end):
    """A row is an address, a file's number from 1, a line and a column."""
    header = bytes([1, 1, 1, 0xFB, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
    if version == 5:
        header += b"\1\1\x08\1" + text(directory) + b"\2\1\x08\2\x0b" + uleb(len(files) + 1)
        header += b"".join(text(name) + b"\0" for name in [files[0], *files])
    else:
        header += b"\0" + b"".join(text(name) + bytes(3) for name in files) + b"\0"
    program, last = b"", 1
    for address, file, line, column in rows:
        program += b"\0\x09\2" + struct.pack("<Q", address)
        program += bytes([4, file, 3, (line - last) & 0x7F, 5, column, 1])
        last = line
    program += b"\0\x09\2" + struct.pack("<Q", end) + b"\0\1\1"
    start = struct.pack("<H", version) + b"\x08\0" * (version == 5)
    return Section(".debug_line", sized(start + sized(header) + program))


def call_frames(functions, eh_frame_at=None):
    """`.eh_frame` if it has an address, or else `.debug_frame`. Each function pushes a register."""

    def entry(content):
        return sized(content + bytes(-(len(content) + 4) % 8))

    factors, at_entry, after_push = b"\1\x78\x10", b"\x0c\7\x08\x90\1", b"\x41\x0e\x10\x86\2"
    if eh_frame_at is None:
        data = entry(b"\xff\xff\xff\xff\1\0" + factors + at_entry)
        for _, address, size in functions:
            data += entry(struct.pack("<IQQ", 0, address, size) + after_push)
        return Section(".debug_frame", data)
    data = entry(b"\0\0\0\0\1zR\0" + factors + b"\1\x1b" + at_entry)
    for _, address, size in functions:
        distance = address - (eh_frame_at + len(data) + 8)
        data += entry(struct.pack("<IiIx", len(data) + 4, distance, size) + after_push)
    return Section(".eh_frame", data + bytes(4), flags=ALLOC, address=eh_frame_at)


def go_sections(code, name, path, lines, callee):
    """Go 1.18's tables for one function of 32 bytes, whose first 16 are `callee`, inlined."""

    def runs(first, second):
        changes = (first + 1, second - first)
        return b"".join(uleb(2 * n if n >= 0 else -2 * n - 1) + b"\x10" for n in changes)

    table_at, tree_at, module_at = code + 0x1000, code + 0x2000, code + 0x3000
    names, files, values = Strings(), Strings(), Strings()
    units = struct.pack("<I", files.add(path))
    tables = (values.add(b"\2\x20"), values.add(runs(*lines)))
    function = struct.pack("<4I", 0, 16, 32, 0)
    function += struct.pack("<II12x4I3xB", 0, names.add(name), *tables, 3, 0, 4)
    function += struct.pack("<8xI16x", values.add(runs(0, -1)))
    tree = struct.pack("<h2x4I", -1, 0, lines[1], names.add(callee), 16)
    words, body = [1, 1, code], b""
    for part in (names, units, files, values, function):
        words.append(72 + len(body))
        body += part + bytes(-len(part) % 8)
    table = struct.pack("<I2xBB8Q", 0xFFFFFFF0, 1, 8, *words) + body
    module = {0: table_at, 1: table_at + 72, 22: code, 38: tree_at}
    module_data = b"".join(struct.pack("<Q", module.get(word, 0)) for word in range(48))
    return [
        Section(".gopclntab", table, flags=ALLOC, address=table_at),
        Section(".rodata", tree, flags=ALLOC, address=tree_at),
        Section(".noptrdata", module_data, flags=ALLOC | WRITE, address=module_at),
    ]


def blob(content, release="0.1.0"):
    """As a release stores a file: zstd frames, a frame with their CRC, and a seek table.

    From 0.2.0 a frame with a page index may come before the table. Here it lists no section.
    """
    frame_size = 256 << 10 if release == "0.1.0" else 128 << 10
    compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
    frames, table = b"", b""
    for at in range(0, len(content), frame_size):
        piece = content[at : at + frame_size]
        frame = compressor.compress(piece)
        frames += frame
        table += struct.pack("<II", len(frame), len(piece))
    seal = struct.pack("<III", 0x184D2A50, 4, zlib.crc32(frames + table))
    table += struct.pack("<II", len(seal), 0)
    appendix = b""
    if release != "0.1.0":
        page_index = struct.pack("<II8s", 0, zlib.crc32(b""), b"sympage1")
        appendix = struct.pack("<II", 0x184D2A51, len(page_index) + 4) + page_index
        appendix += struct.pack("<I", zlib.crc32(appendix))
        table += struct.pack("<II", len(appendix), 0)
    footer = struct.pack("<IBI", len(table) // 8, 0, 0x8F92EAB1)
    return frames + seal + appendix + struct.pack("<I", 0x184D2A5E) + sized(table + footer)
