"""Describes the variables of the frames at an address."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from indexer.base.errors import Error, LimitError, MalformedError
from indexer.base.spans import SpanMap
from indexer.dwarf import constants as dw
from indexer.dwarf.operations import Operation, parse_operations
from indexer.dwarf.tree import Tree
from indexer.dwarf.variables.location_lists import LocationLists
from indexer.dwarf.variables.locations import OPTIMIZED_OUT, Locator, Shape, Target, shape_of
from indexer.dwarf.variables.lto_statics import is_partition
from indexer.dwarf.variables.nodes import MissingSupplementError, Node
from indexer.dwarf.variables.records import Location, Variable
from indexer.dwarf.variables.type_names import spell_type
from indexer.dwarf.variables.visible import Visibility

# These errors are caused by the input, so only the part that was being read is given up.
INPUT_ERRORS = (MalformedError, LimitError, MissingSupplementError)

_TYPED = (dw.TAG_SUBPROGRAM, dw.TAG_FORMAL_PARAMETER, dw.TAG_VARIABLE)


class FrameVariables(NamedTuple):
    """`variables` is None if they are not known, and may be incomplete if there is an `error`."""

    variables: list[Variable] | None = None
    error: Error | None = None


class UnitVariables:
    def __init__(
        self,
        root: Node,
        code: SpanMap,
        lists: LocationLists,
        target: Target,
        lto_statics: Callable[[], Mapping[int, Sequence[int]]],
    ) -> None:
        self._lto_statics = lto_statics
        self._root = root
        self._lists = lists
        self._target = target
        self._visibility = Visibility(root, code)
        self._types: dict[tuple[Node, int | None], str | None] = {}
        self._has_types: dict[Tree, bool] = {}

    def at(self, address: int, scopes: Sequence[int]) -> list[FrameVariables]:
        """`scopes` are the offsets of the frames' entries, innermost first."""
        functions = [self._root.at(offset) for offset in scopes]

        def frame_base() -> list[Operation]:
            outermost = functions[-1]
            if dw.AT_FRAME_BASE not in outermost.attributes:
                return []
            expression = self._lists.expression(outermost, dw.AT_FRAME_BASE, address)
            return parse_operations(expression, outermost.tree)

        locator = Locator(self._target, frame_base)
        return [
            self._frame(function, callee, address, locator)
            for function, callee in zip(functions, [None, *functions], strict=False)
        ]

    def _frame(
        self, function: Node, callee: Node | None, address: int, locator: Locator
    ) -> FrameVariables:
        errors: list[Error] = []
        try:
            visible = self._visibility.variables(function, callee, address, errors.append)
            if not visible and (errors or not any(map(self._tells_variables, function.lineage[0]))):
                return FrameVariables(None, errors[0] if errors else None)
        except INPUT_ERRORS as error:
            return FrameVariables(None, error)
        names = [_name(node, errors.append) for _, node in visible]
        deepest = {name: depth for name, (depth, _) in zip(names, visible, strict=True)}
        variables = []
        for name, (depth, node) in zip(names, visible, strict=True):
            is_parameter = node.tag == dw.TAG_FORMAL_PARAMETER
            if name == "" and not is_parameter:
                continue  # a temporary of the compiler's
            declared = node.holder(dw.AT_DECL_LINE)
            variable = Variable(
                name=name or None,
                parameter=is_parameter,
                type=self._type(node, errors.append),
                line=(declared and declared.number(dw.AT_DECL_LINE)) or None,
                shadowed=bool(name) and depth < deepest[name],
                location=self._location(node, address, locator, errors.append),
            )
            variables.append(variable)
        return FrameVariables(variables, errors[0] if errors else None)

    def _tells_variables(self, function: Node) -> bool:
        """Whether the unit lists variables at all. Assembly and code built with -g1 do not."""
        tree = function.tree
        if function.root.number(dw.AT_LANGUAGE) == dw.LANG_MIPS_ASSEMBLER:
            return False
        if tree not in self._has_types:
            typed = tree.having((dw.AT_TYPE, dw.AT_PROTOTYPED), _TYPED, only_first=True)
            self._has_types[tree] = bool(typed)
        return self._has_types[tree]

    def _type(self, node: Node, report: Callable[[Error], None]) -> str | None:
        holder = node.holder(dw.AT_TYPE)
        try:
            if holder is None or (type_node := holder.follow(dw.AT_TYPE)) is None:
                return None
            # LTO mixes languages, and dwz's partial units state none.
            roots = (node.lineage[0][-1].root, type_node.root, self._root)
            language = next(filter(None, (root.number(dw.AT_LANGUAGE) for root in roots)), None)
            if (type_node, language) not in self._types:
                self._types[type_node, language] = spell_type(type_node, language)
            return self._types[type_node, language]
        except INPUT_ERRORS as error:
            report(error)
            return None

    def _location(
        self, node: Node, address: int, locator: Locator, report: Callable[[Error], None]
    ) -> Location:
        try:
            chain, broken = node.lineage
            for link in chain:
                if location := self._stated_location(link, address, locator):
                    return location
            if broken:
                raise broken
            if node.tag == dw.TAG_VARIABLE and is_partition(self._root.tree.unit):
                return self._lto_location(chain[-1], address, locator) or OPTIMIZED_OUT
        except INPUT_ERRORS as error:
            report(error)
            return Location(kind="unknown", hint=str(error))
        return OPTIMIZED_OUT

    def _stated_location(self, node: Node, address: int, locator: Locator) -> Location | None:
        if dw.AT_LOCATION in node.attributes:
            expression = self._lists.expression(node, dw.AT_LOCATION, address)
            return locator.locate(expression, node.tree, _shape(node))
        constant = node.attributes.get(dw.AT_CONST_VALUE)
        if constant is None:
            return None
        if constant.block is not None:
            return locator.constant(constant.block, _shape(node))
        shape = _shape(node)
        if shape.size is not None:
            return locator.constant(constant.number, shape)
        text = node.tree.string(constant.stored)  # gcc's form for an array of char
        return locator.constant(text + b"\0" if text else constant.number, shape)

    def _lto_location(self, declared: Node, address: int, locator: Locator) -> Location | None:
        offsets = self._lto_statics().get(declared.reference_from(self._root), ())
        places = [self._stated_location(self._root.at(at), address, locator) for at in offsets]
        if any(place != places[0] for place in places):
            return Location(kind="unknown", hint="several static variables share its declaration")
        return places[0] if places else None


def _name(node: Node, report: Callable[[Error], None]) -> str | None:
    """Returns "" if the variable has no name, and None if its name cannot be read."""
    try:
        if holder := node.holder(dw.AT_NAME):
            return holder.name()
        if error := node.lineage[1]:
            raise error
    except INPUT_ERRORS as error:
        report(error)
        return None
    return ""


def _shape(node: Node) -> Shape:
    holder = node.holder(dw.AT_TYPE)
    try:
        return shape_of(holder and holder.follow(dw.AT_TYPE))
    except LimitError as error:  # raised later, if the variable is a constant
        return Shape(error=error)
    except INPUT_ERRORS:  # these are reported when the type is spelled
        return Shape()
