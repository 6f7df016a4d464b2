"""Which of a function's variables are in scope at an address.

The concrete entries say where variables live. An inlined or cloned function has an abstract entry
too, which also lists its static locals and the variables that left no trace in this instance.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from indexer.base.errors import Error, LimitError
from indexer.base.spans import SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.depth import too_deeply_nested
from indexer.dwarf.forms import FormValue
from indexer.dwarf.ranges import Ranges
from indexer.dwarf.tree import Attribute
from indexer.dwarf.variables.nodes import MissingSupplementError, Node

_VARIABLES = (dw.TAG_FORMAL_PARAMETER, dw.TAG_VARIABLE, dw.TAG_CONSTANT)
_BLOCKS = (dw.TAG_LEXICAL_BLOCK, dw.TAG_TRY_BLOCK, dw.TAG_CATCH_BLOCK)
_MEMBERS = (*_VARIABLES, *_BLOCKS, dw.TAG_GNU_FORMAL_PARAMETER_PACK)
_EXTENT = (dw.AT_LOW_PC, dw.AT_HIGH_PC, dw.AT_RANGES)
# A block, and the blocks inside it that have yet to be visited.
_Visit = tuple[Node, Iterator[Node]]


class Visible(NamedTuple):
    depth: int  # how deep its block is nested; the function's body has depth 0
    node: Node


class Visibility:
    """Finds the visible variables in the functions of one unit."""

    def __init__(self, root: Node, code: SpanMap) -> None:
        self._ranges = Ranges(root.tree.unit, code)
        self._extents: dict[Node, list[tuple[int, int]]] = {}

    def variables(
        self,
        function: Node,
        callee: Node | None,
        address: int,
        report: Callable[[Error], None],
    ) -> list[Visible]:
        """Outer blocks come first. `callee` is the call that is inlined at the address, if any."""
        around_callee = set()
        while callee is not None and callee is not function:
            around_callee.add(callee)
            callee = callee.parent
        blocks: dict[Node, int] = {}
        strays: list[Node] = []
        opened: set[Node] = set()

        def visit(block: Node, depth: int) -> _Visit | None:
            if depth > function.limits.max_inline_depth:
                raise too_deeply_nested("blocks", function.limits.max_inline_depth)
            if not depth or block in around_callee or self._covers(block, address):
                opened.add(block)
            elif not block.attributes.keys().isdisjoint(_EXTENT):
                return None
            return block, (child for child in block.children(_MEMBERS) if child.tag in _BLOCKS)

        # This avoids recursion, because Rust opens a nested block for every `let`.
        path = list(filter(None, [visit(function, 0)]))
        while path:
            block, children = path[-1]
            if (child := next(children, None)) is not None:
                path += filter(None, [visit(child, len(path))])
                continue
            path.pop()
            if block in opened:
                blocks[block] = len(path)
                opened.update(outer for outer, _ in path[-1:])
            else:  # a block without code covers no address, but may locate an outer variable
                strays.extend(_own_variables(block))
        return _merge(dict(sorted(blocks.items(), key=lambda item: item[1])), strays, report)

    def _covers(self, block: Node, address: int) -> bool:
        if block not in self._extents:
            self._extents[block] = extents_of(block.attributes, self._ranges)
        return any(low <= address < high for low, high in self._extents[block])


def extents_of(held: Mapping[int, Attribute], ranges: Ranges) -> list[tuple[int, int]]:
    """The low and high addresses of an entry, given its attributes and its unit's `ranges`."""
    found = ranges.of(*(held[name].stored if name in held else FormValue() for name in _EXTENT))
    return [(found[at], found[at + 1]) for at in range(0, len(found), 2)]


def _own_variables(block: Node) -> Iterator[Node]:
    for child in block.children(_MEMBERS):
        if child.tag == dw.TAG_GNU_FORMAL_PARAMETER_PACK:
            yield from child.children(_VARIABLES)
        elif child.tag in _VARIABLES:
            yield child


def _models(block: Node) -> list[Node]:
    """The abstract entries of which the block is an instance."""
    if block.tag not in _BLOCKS or dw.AT_ABSTRACT_ORIGIN in block.attributes:
        return block.lineage[0][1:]
    # Older compilers give only the variables an origin, so find the block through them.
    parents = (origin.parent for node in _own_variables(block) for origin in node.lineage[0][1:])
    return list(dict.fromkeys(node for node in parents if node and node.tag in _BLOCKS))


def _merge(
    blocks: dict[Node, int], strays: list[Node], report: Callable[[Error], None]
) -> list[Visible]:
    # A variable is identified by its declaration, which is the last entry of its lineage.
    found: dict[Node, Visible] = {}
    for block, depth in blocks.items():
        if error := block.lineage[1]:
            report(error)
        for node in _own_variables(block):
            declared = node.lineage[0][-1]
            if declared not in found or not _has_value(found[declared].node):
                found[declared] = Visible(depth, node)
    instances = {node.lineage[0][-1]: node for node in strays if _has_value(node)}
    by_line = defaultdict(list)
    for declared in found:
        by_line[declared.number(dw.AT_DECL_LINE)].append(declared)
    listed: dict[Node, Visible] = {}
    for block, depth in blocks.items():
        # The declarations come first, since gcc lists the instances in any order.
        for model in reversed(_models(block)):
            for node in _own_variables(model):
                declared = node.lineage[0][-1]
                if declared not in found:
                    alike = by_line[declared.number(dw.AT_DECL_LINE)]
                    declared = next((other for other in alike if _twins(declared, other)), declared)
                instance = found[declared].node if declared in found else instances.get(declared)
                known = listed.get(declared)
                if known is None or (instance is None and _has_value(node)):
                    listed[declared] = Visible(known.depth if known else depth, instance or node)
    for declared, visible in found.items():
        listed.setdefault(declared, visible)
    for node in (*strays, *(item.node for item in listed.values())):
        if isinstance(error := node.lineage[1], LimitError):
            report(error)
    return sorted(
        (item for declared, item in listed.items() if not _is_extern(declared, item.node)),
        key=lambda item: (item.depth, item.node.tag != dw.TAG_FORMAL_PARAMETER),
    )


def _twins(one: Node, other: Node) -> bool:
    """gcc's LTO may mix a function and its variables from two units' copies of a header."""
    if one.tree is other.tree or one.tag != other.tag:
        return False
    try:
        return one.name() == other.name() != ""
    except MissingSupplementError:
        return False


def _has_value(node: Node) -> bool:
    return bool(node.holder(dw.AT_LOCATION) or node.holder(dw.AT_CONST_VALUE))


def _is_extern(declared: Node, instance: Node) -> bool:
    return bool(declared.number(dw.AT_DECLARATION)) and not _has_value(instance)
