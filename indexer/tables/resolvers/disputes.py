"""Finds the functions about which a less trusted file contradicts a more trusted one.

A debug file has no code to compare, so one from another build can pass for this build's if its
sections lie at the same addresses. Its symbols give it away. Only the functions in dispute are
taken from it, so that an odd alias in an honest file does not cost the whole file.
"""

from collections import defaultdict

from indexer.base.spans import SpanBuilder
from indexer.elf.file import STT_FUNC, STT_GNU_IFUNC
from indexer.elf.symbols import Symbol

_FUNCTION_TYPES = (STT_FUNC, STT_GNU_IFUNC)


def disputed(trusted: list[Symbol], other: list[Symbol], *, if_absent: bool) -> list[Symbol]:
    """The trusted functions for whose address the other table has only different names or, with
    `if_absent`, none."""
    ours, theirs = _names_by_address(trusted), _names_by_address(other)
    return [
        symbol
        for symbol in trusted
        if (address := symbol[1]) in ours
        and (ours[address].isdisjoint(theirs[address]) if address in theirs else if_absent)
    ]


def overrule(other: list[Symbol], functions: list[Symbol]) -> list[Symbol]:
    """Puts the functions in the place of the other symbols that start within them."""
    taken = SpanBuilder()
    for function in functions:
        taken.add(*extent_of(function), 1)
    spans = taken.build()
    return [symbol for symbol in other if not spans.find(symbol[1])] + functions


def extent_of(function: Symbol) -> tuple[int, int]:
    _, address, size, *_ = function
    return address, min(address + max(size, 1), (1 << 64) - 1)


def _names_by_address(symbols: list[Symbol]) -> dict[int, set[bytes]]:
    names = defaultdict(set)
    for name, address, _, info, _ in symbols:
        if info & 15 in _FUNCTION_TYPES:
            names[address].add(name.partition(b"@")[0])  # only .symtab spells out versions
    return dict(names)
