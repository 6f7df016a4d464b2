"""The calls that a unit lists. Compilers list them only in optimized code."""

from indexer.dwarf import constants as dw
from indexer.dwarf.abbrev import Entry
from indexer.dwarf.forms import FormValue
from indexer.dwarf.tree import Tree
from indexer.dwarf.unit import Unit


def return_addresses(unit: Unit) -> set[int]:
    """Leaves out tail calls, which are jumps that nothing returns to."""
    # Before DWARF 5, GNU's form of the entry gave the return address as its low_pc.
    names = (dw.AT_CALL_RETURN_PC, dw.AT_LOW_PC)
    tags = (dw.TAG_CALL_SITE, dw.TAG_GNU_CALL_SITE)
    entry: Entry = Entry()
    address: FormValue = entry.want(names)
    found = set()
    for offset in Tree(unit).having(names, tags, (dw.AT_CALL_TAIL_CALL, dw.AT_GNU_TAIL_CALL)):
        unit.read(offset, entry)
        found.add(unit.pools.address(address))
    return found
