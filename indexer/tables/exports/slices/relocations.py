"""Turns the addresses in a kernel module's slice back into relocations.

Our tables give its sections addresses of their own, which mean nothing to other tools.
"""

from bisect import bisect_right
from collections.abc import Sequence

from indexer.arch.relocations import SET, rules_by_number
from indexer.base.errors import MalformedError
from indexer.elf.file import SHT_REL, SHT_RELA, ElfFile
from indexer.tables.exports.encoder import Encoder


def relocation_section_type(elf: ElfFile) -> int:
    return SHT_REL if elf.section_of_type(SHT_REL) else SHT_RELA


def take_relocations(elf: ElfFile, content: Encoder, starts: Sequence[int]) -> bytes:
    """Makes the addresses in `content` relative to their sections, and returns the relocations.

    Symbol n + 1 stands for the section at `starts[n]`.
    """
    has_addend = relocation_section_type(elf) == SHT_RELA
    word = elf.word_size
    table = Encoder(elf.big_endian)
    for offset, width in content.address_sites:
        field = content.data[offset : offset + width]
        address = int.from_bytes(field, "big" if elf.big_endian else "little")
        symbol = bisect_right(starts, address)
        if not symbol:
            continue
        addend = address - starts[symbol - 1]
        # The addend is always written in place, because LLVM does not relocate .debug_aranges.
        content.patch(offset, addend, width)
        kind = _absolute_type(elf, width)
        table.uint(offset, word)
        if elf.is_64 and elf.architecture.has_split_relocation_info:
            table.uint(symbol, 4)
            table.write(bytes((0, 0, 0, kind)))
        else:
            table.uint(symbol << (32 if elf.is_64 else 8) | kind, word)
        if has_addend:
            table.uint(addend, word)
    return table.take()


def _absolute_type(elf: ElfFile, width: int) -> int:
    for kind, rule in rules_by_number(elf.architecture).items():
        if rule == (SET, width):
            return kind
    raise MalformedError(f"no relocation of {width} bytes is known for machine {elf.machine}")
