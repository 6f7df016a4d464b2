"""Reads the dynamic segment's tags and symbols, which even a file without section headers has.

pyelftools can read them too, but takes 50 times as long: 0.4 seconds for the symbols of libc.
"""

from collections.abc import Iterator
from itertools import takewhile

from indexer.base.cursor import Cursor
from indexer.base.source import ByteSource, SliceSource
from indexer.elf.file import PT_DYNAMIC, SHN_LORESERVE, STT_FUNC, STT_GNU_IFUNC, ElfFile
from indexer.elf.sharing import SharedBytes
from indexer.elf.symbols import Symbol

DT_PLTGOT, DT_STRTAB = 3, 5
_DT_HASH, _DT_SYMTAB, _DT_STRSZ, _DT_GNU_HASH = 4, 6, 10, 0x6FFFFEF5
_DT_TEXTREL, _DT_FLAGS, _DF_TEXTREL = 22, 30, 4


def read_entries(elf: ElfFile, most: int = 1 << 64) -> Iterator[tuple[int, int]]:
    """Lists the tags and their values, up to the tag 0 that ends them."""
    segment = next((s for s in elf.segments if s.type == PT_DYNAMIC), None)
    if segment is None:
        return iter(())
    entry = elf.layout("II", "QQ")
    data = elf.source.read(segment.offset, min(segment.file_size // entry.size, most) * entry.size)
    return takewhile(lambda pair: pair[0], entry.iter_unpack(data))


def read_tags(elf: ElfFile) -> dict[int, int]:
    return dict(read_entries(elf))


def has_text_relocations(elf: ElfFile) -> bool:
    """Whether the loader writes to segments that are not writable."""
    tags = read_tags(elf)
    return _DT_TEXTREL in tags or bool(tags.get(_DT_FLAGS, 0) & _DF_TEXTREL)


def read_word(elf: ElfFile, address: int) -> int:
    word = elf.layout("I", "Q")
    return int(word.unpack(elf.loaded_at(address).read(0, word.size))[0])


def count_dynamic_symbols(elf: ElfFile) -> int:
    """No tag states the number of symbols, but either kind of hash table implies it."""
    tags = read_tags(elf)
    if not tags.keys() >= {_DT_SYMTAB, DT_STRTAB, _DT_STRSZ}:
        return 0
    if _DT_GNU_HASH in tags:
        return _count_by_gnu_hash(elf, elf.loaded_at(tags[_DT_GNU_HASH]))
    if _DT_HASH not in tags:
        return 0
    header = elf.layout("II", "QQ" if elf.architecture.has_wide_hash_entries else "II")
    return int(header.unpack(elf.loaded_at(tags[_DT_HASH]).read(0, header.size))[1])


def read_dynamic_symbols(elf: ElfFile) -> list[Symbol]:
    count = count_dynamic_symbols(elf)
    if not count:
        return []
    tags = read_tags(elf)
    strings = Cursor(SliceSource(elf.loaded_at(tags[DT_STRTAB]), 0, tags[_DT_STRSZ]), ".dynstr")
    entry = elf.layout("IIIBxH", "IBxHQQ")
    order = (0, 3, 4, 1, 2) if elf.is_64 else range(5)
    symbols = []
    shared = SharedBytes("names of symbols", count * entry.size + strings.end)
    for row in entry.iter_unpack(elf.loaded_at(tags[_DT_SYMTAB]).read(0, count * entry.size)):
        name, address, size, info, section = (row[field] for field in order)
        kind = info & 15
        if not (name and 0 < section < SHN_LORESERVE):
            continue
        if elf.architecture.has_thumb_bit and kind >= STT_FUNC:
            address &= ~1
        if (kind <= STT_FUNC or kind == STT_GNU_IFUNC) and (home := elf.load_at(address)):
            end = home.address + home.memory_size
            strings.seek(name)
            symbols.append((strings.string(), address, size, info, end))
            shared.use(len(symbols[-1][0]))
    return symbols


def _count_by_gnu_hash(elf: ElfFile, table: ByteSource) -> int:
    header, word = elf.layout("4I", "4I"), elf.layout("I", "I")
    bucket_count, first, bloom_count, _ = header.unpack(table.read(0, header.size))
    buckets_at = header.size + bloom_count * elf.word_size
    chains_at = buckets_at + 4 * bucket_count
    last: int = max(word.iter_unpack(table.read(buckets_at, 4 * bucket_count)), default=(0,))[0]
    if not last or last < first:
        return int(first)
    # The last chain ends at the last symbol, and the lowest bit marks the end of a chain.
    while not word.unpack(table.read(chains_at + 4 * (last - first), 4))[0] & 1:
        last += 1
    return last + 1
