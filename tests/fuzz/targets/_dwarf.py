"""A build as one input: a byte of flags, then sections that a marker sets apart.

The ELF files are made afresh around them, so a mutation may change any section's length.
"""

import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile

from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.dwarf.sections import SECTION_FIELDS
from indexer.elf.file import ElfFile
from indexer.store.manifest import Manifest, dwo_key
from indexer.store.storage import Storage
from indexer.tables.build_reader import BuildReader
from indexer.tables.debug_file import DebugFile
from tests.support.tools import shell, write_files

_MARKER = b"\xfeSECTION"
_DEBUG = [f".debug_{name}" for name in (*SECTION_FIELDS, "loc", "loclists", "types")]
_SPLIT = [*(name + ".dwo" for name in _DEBUG), ".debug_cu_index", ".debug_tu_index"]
# The byte after a marker picks the file and the section.
_PLACES = [
    *(("prog", name) for name in (".symtab", ".strtab", *_DEBUG)),
    *(("alt", name) for name in _DEBUG),
    *(("split", name) for name in _SPLIT),
]
_BIG_ENDIAN, _NARROW, _RELOCATABLE, _CODE_AT_ZERO, _SMALL_LIMITS = 1, 2, 4, 8, 16
_CODE, _CODE_SIZE = 0x10000, 0x1000  # also where a relocatable file's first section is placed

_SOURCES = {
    "a.c": """
        extern volatile int v;
        typedef int four __attribute__((vector_size(16)));
        static inline int twice(int x) { const int k = 2; { int y = v * x; return y * k; } }
        int leaf(int x, four *f, int (*g[2])(const char *, ...)) {
            static long seen; struct { int a, b; } s = {x, v};
            if (__builtin_expect(!x, 0)) __builtin_trap();
            while (v) seen += twice(s.a++) + g[0]("");
            return s.b + (*f)[0];
        }""",
    "a.cc": """
        extern volatile int v;
        namespace n { template <class T> struct S { T t; T get() const { return t * v; } }; }
        int leaf(n::S<int> &s, int (n::S<int>::*m)() const) { return s.get() + (s.*m)(); }""",
    "v.s": ".data\n.globl v\nv: .long 0\n",
}
_LINK = f"-O2 -g -nostdlib -static -Wl,-Ttext={_CODE:#x},-e,0,--build-id=none v.o -o prog"
_PACKAGE = "-e prog -o split"
# The compiler and its source, then what makes the companion files.
_BUILDS = [
    ("gcc -gdwarf-2 -gstrict-dwarf a.c", ""),
    ("gcc -gdwarf-3 -flto -Wl,-u,leaf a.c", ""),
    ("gcc -gdwarf-5 -gdwarf64 a.c", ""),
    ("gcc -gdwarf-4 -fdebug-types-section a.cc", ""),
    ("gcc -gdwarf-5 a.cc", "cp prog twin; dwz -m alt prog twin"),
    ("gcc -gdwarf-4 -gsplit-dwarf a.c", "mv *.dwo split"),
    ("clang-19 -gdwarf-5 -ffunction-sections a.c", ""),
    ("clang-19 -gdwarf-4 -gsplit-dwarf -fdebug-types-section a.cc", f"llvm-dwp-19 {_PACKAGE}"),
    ("clang-19 -gdwarf-5 -gsplit-dwarf -fdebug-types-section a.cc", f"llvm-dwp-19 {_PACKAGE}"),
]


def seeds(directory):
    for number, (compiler, afterwards) in enumerate(_BUILDS):
        place = write_files(directory / str(number), _SOURCES)
        shell(f"as v.s -o v.o; {compiler} {_LINK}; {afterwards}", place)
        parts = [b"\0"]
        for path in filter(Path.exists, (place / name for name in ("prog", "alt", "split"))):
            with path.open("rb") as file:
                for section in ELFFile(file).iter_sections():
                    if (key := (path.name, section.name)) in _PLACES:
                        parts.append(bytes([_PLACES.index(key)]) + section.data())
        yield _MARKER.join(parts)


def _elf(sections, flags):
    order = ">" if flags & _BIG_ENDIAN else "<"
    word = "I" if flags & _NARROW else "Q"
    header = struct.Struct(f"{order}16sHHI3{word}I6H")
    row = struct.Struct(f"{order}II4{word}II2{word}")
    names = [".text", ".data", *sections, ".shstrtab"]
    strings = b"\0" + "\0".join(names).encode() + b"\0"
    start = 0 if flags & _CODE_AT_ZERO else _CODE
    rows = [
        bytes(row.size),
        row.pack(1, 8, 6, start, 0, _CODE + _CODE_SIZE - start, 0, 0, 1, 0),
        row.pack(7, 8, 3, _CODE + _CODE_SIZE, 0, 0x4000, 0, 0, 1, 0),
    ]
    body = b""
    for name, content in (*sections.items(), (".shstrtab", strings)):
        kind = {".symtab": 2, ".strtab": 3, ".shstrtab": 3}.get(name, 1)
        link = names.index(".strtab") + 1 if kind == 2 and ".strtab" in names else 0
        entry_size = 0 if kind != 2 else 16 if flags & _NARROW else 24
        at = strings.index(f"\0{name}\0".encode()) + 1
        extent = (header.size + len(body), len(content))
        rows.append(row.pack(at, kind, 0, 0, *extent, link, 0, 1, entry_size))
        body += content
    identity = b"\x7fELF" + bytes([1 if flags & _NARROW else 2, 1 + (flags & _BIG_ENDIAN), 1])
    facts = (identity, 1 if flags & _RELOCATABLE else 2, 62, 1, 0, 0, header.size + len(body), 0)
    counts = (header.size, 0, 0, row.size, len(rows), len(rows) - 1)
    return ElfFile(MemorySource(header.pack(*facts, *counts) + body + b"".join(rows)))


class Reader(BuildReader):
    """Has its files in memory, and caches nothing."""

    def __init__(self, data):
        head, *parts = data.split(_MARKER)
        flags = head[0] if head else 0
        files = {"prog": {}}
        for part in filter(None, parts):
            file, name = _PLACES[part[0] % len(_PLACES)]
            files.setdefault(file, {})[name] = part[1:]
        small = {"max_inline_depth": 1, "max_reference_depth": 2}
        limits = Limits(**small if flags & _SMALL_LIMITS else {})
        self._made = {name: DebugFile(_elf(held, flags), limits) for name, held in files.items()}
        companions = {"alt": "alt"} if "alt" in files else {}
        if "split" in files:
            companions |= dict.fromkeys(map(dwo_key, self._made["split"].split.ids()), "split")
        manifest = Manifest("prog", None, "prog", "prog", companions, "revision")
        super().__init__(Storage(None, None, None, limits), manifest, None)

    def file(self, digest):
        return self._made[digest]

    def derive(self, key, build):
        return build()


def addresses_in(table):
    """Where some of the table's rows start."""
    rows = table.addresses
    return [rows[row] for row in range(0, len(rows), 1 + len(rows) // 12)]
