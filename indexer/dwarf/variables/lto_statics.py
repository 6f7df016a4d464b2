"""Static locals after gcc's link-time optimisation.

A declaration has no location. The location is in another entry, in whichever partition the data
went to. That entry refers to the declaration, but nothing refers to it, so it has to be searched.
"""

from collections import defaultdict

from indexer.dwarf import constants as dw
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.operations import parse_operations
from indexer.dwarf.tree import Tree
from indexer.dwarf.unit import Unit


def is_partition(unit: Unit) -> bool:
    return unit.name() == b"<artificial>"


def find_statics(info: DebugInfo) -> dict[int, list[int]]:
    """The offsets of the defining entries, by the reference to their declaration."""
    statics = defaultdict(list)
    for unit in filter(is_partition, map(info.open_unit, info.offsets)):
        tree = Tree(unit)
        # Skip the many variables that have views: those have location lists, and so are not static.
        for offset in tree.having((dw.AT_LOCATION,), (dw.TAG_VARIABLE,), (dw.AT_GNU_LOCVIEWS,)):
            attributes = tree.read(offset)[1]
            origin, block = attributes.get(dw.AT_ABSTRACT_ORIGIN), attributes[dw.AT_LOCATION].block
            if origin and block and _is_static(block, tree):
                statics[origin.reference].append(offset)
    return dict(statics)


def _is_static(expression: bytes, tree: Tree) -> bool:
    names = [operation.name for operation in parse_operations(expression, tree)]
    return names in (["addr"], ["const", "form_tls_address"])
