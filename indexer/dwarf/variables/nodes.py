"""Entries as objects that follow references into other units, type units and the dwz file."""

from collections.abc import Container
from functools import cached_property

from indexer.base.errors import Error, LimitError, MalformedError
from indexer.base.limits import Limits
from indexer.base.text import to_text
from indexer.dwarf import constants as dw
from indexer.dwarf.depth import circular_references, too_many_references
from indexer.dwarf.info import DebugInfo
from indexer.dwarf.tree import Tree
from indexer.dwarf.unit import Unit
from indexer.dwarf.variables.type_units import TypeUnits


class MissingSupplementError(Error):
    def __init__(self) -> None:
        super().__init__("part of the DWARF is in a supplementary (dwz) file: index that too")


class Forest:
    """The entries read so far. An entry has only one `Node`, so nodes compare by identity."""

    def __init__(self, type_units: TypeUnits, limits: Limits) -> None:
        self.limits = limits
        self._type_units = type_units
        self._trees: dict[tuple[DebugInfo, int], Tree] = {}
        self._nodes: dict[tuple[DebugInfo, int], Node] = {}
        self._signed: dict[int, Node] = {}
        self.signatures: dict[Tree, int] = {}  # of the type units that have been read

    def root(self, info: DebugInfo, unit: Unit) -> "Node":
        tree = self._tree(info, unit)
        return self.node(info, tree.root, tree)

    def node(self, info: DebugInfo, offset: int, near: Tree | None = None) -> "Node":
        """`near` is a unit of `info` that probably holds the entry."""
        node = self._nodes.get((info, offset))
        if node is None:
            if near is None or not near.unit.offset <= offset < near.unit.end:
                near = self._tree(info, info.unit_containing(offset))
            node = self._nodes[info, offset] = Node(self, info, near, offset)
        return node

    def signed(self, signature: int) -> "Node":
        if signature not in self._signed:
            self._signed[signature] = self.node(*self._type_units.find(signature))
            self.signatures[self._signed[signature].tree] = signature
        return self._signed[signature]

    def _tree(self, info: DebugInfo, unit: Unit) -> Tree:
        if (info, unit.offset) not in self._trees:
            self._trees[info, unit.offset] = Tree(unit)
        return self._trees[info, unit.offset]


class Node:
    def __init__(self, forest: Forest, info: DebugInfo, tree: Tree, offset: int) -> None:
        self.limits = forest.limits
        self.forest = forest
        self.info = info
        self.tree = tree
        self.offset = offset
        self.tag, self.attributes = tree.read(offset)
        self._children: dict[Container[int], list[Node]] = {}

    def at(self, offset: int) -> "Node":
        """The entry at that offset in the same section."""
        return self.forest.node(self.info, offset, self.tree)

    def reference_from(self, other: "Node") -> int:
        """How an entry of the other's file refers to this one; see `FormValue.reference`."""
        return self.offset << 1 | (self.info is not other.info)

    def children(self, tags: Container[int]) -> list["Node"]:
        if tags not in self._children:
            self._children[tags] = list(map(self.at, self.tree.children(self.offset, tags)))
        return self._children[tags]

    @cached_property
    def parent(self) -> "Node | None":
        offset = self.tree.parent(self.offset)
        return self.at(offset) if offset else None

    @property
    def root(self) -> "Node":
        return self.at(self.tree.root)

    def number(self, name: int) -> int | None:
        """The attribute's value, if it is a constant or a flag."""
        attribute = self.attributes.get(name)
        if attribute is None or attribute.block is not None or attribute.reference:
            return None
        return attribute.number

    def name(self, kind: int = dw.AT_NAME) -> str:
        attribute = self.attributes.get(kind)
        raw = b"" if attribute is None else self.tree.string(attribute.stored)
        if raw is None:
            raise MissingSupplementError
        return to_text(raw)

    def follow(self, name: int) -> "Node | None":
        attribute = self.attributes.get(name)
        if attribute is None:
            return None
        if not attribute.reference:
            return self.forest.signed(attribute.number)
        if not attribute.reference & 1:
            return self.at(attribute.reference >> 1)
        if self.info.supplement is None:
            raise MissingSupplementError
        return self.forest.node(self.info.supplement, attribute.reference >> 1)

    def check_depth(self, depth: int) -> None:
        """Raises LimitError if `depth` references, which led to this entry, are too many."""
        if depth > self.limits.max_reference_depth:
            raise too_many_references(self.offset, self.limits.max_reference_depth)

    @cached_property
    def lineage(self) -> tuple[list["Node"], Error | None]:
        """The chain of abstract origins from this entry on, and any error that cut it short."""
        chain, seen = [self], {self}
        try:
            while origin := chain[-1].follow(dw.AT_ABSTRACT_ORIGIN):
                if origin is self:  # gcc makes some blocks their own origin
                    break
                if origin in seen:
                    raise circular_references(origin.offset)
                origin.check_depth(len(chain) + 1)
                chain.append(origin)
                seen.add(origin)
        except (MalformedError, LimitError, MissingSupplementError) as error:
            return chain, error
        return chain, None

    def holder(self, name: int) -> "Node | None":
        """The first entry of the lineage that has this attribute."""
        return next((node for node in self.lineage[0] if name in node.attributes), None)

    def declarations(self) -> list["Node"]:
        """The lineage, and then the declaration that its last entry specifies, if there is one."""
        chain, error = self.lineage
        if error:
            raise error
        specified = chain[-1].follow(dw.AT_SPECIFICATION)
        return [*chain, specified] if specified else chain

    def type(self) -> "Node | None":
        holder = self.holder(dw.AT_TYPE)
        return holder and holder.follow(dw.AT_TYPE)
