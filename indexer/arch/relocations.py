"""The terms in which a processor's module says what its debug relocations do.

A rule is an action and the width of the field that it changes. The rule's key is the relocation's
name in the processor's ELF supplement, or its number where pyelftools does not know the name.
"""

import functools

from indexer.arch.model import Architecture

# What a relocation does to its field with the sum of its symbol and its addend.
IGNORE, SET, ADD, SUBTRACT, SET_RELATIVE = 1, 2, 3, 4, 5
# A field is 1 to 8 bytes wide, or has one of these two forms.
LOW_SIX_BITS, ULEB128 = 9, 10
# For markers, and for the offsets of thread-local variables, which play no part in finding code.
IGNORED = (IGNORE, 0)


def rules_by_number(architecture: Architecture) -> dict[int, tuple[int, int]]:
    rules = {0: IGNORED}  # type 0 is R_*_NONE on every processor
    for kind, rule in architecture.debug_relocations.items():
        rules[kind if isinstance(kind, int) else _numbers_by_name()[kind]] = rule
    return rules


@functools.cache
def _numbers_by_name() -> dict[str, int]:
    from elftools.elf import enums  # takes 15 ms, and only relocatable files need it

    tables = (table for name, table in vars(enums).items() if name.startswith("ENUM_RELOC_TYPE_"))
    return {name: number for table in tables for name, number in table.items()}
