"""Rewrites DWARF expressions so that a client can run them without the DWARF."""

from collections.abc import Collection

from indexer.base.errors import LimitError, MalformedError
from indexer.dwarf import constants as dw
from indexer.dwarf.operations import Operation, operations_with_ends
from indexer.dwarf.variables.base_types import encoding_of, underlying
from indexer.dwarf.variables.describe import AMBIGUOUS_STATIC, UnitVariables
from indexer.dwarf.variables.layouts import Expression, ExpressionStep
from indexer.dwarf.variables.location_lists import LocationLists
from indexer.dwarf.variables.locations import OPTIMIZED_OUT, WIDEST_NUMBER, Target, shape_of
from indexer.dwarf.variables.nodes import Node

_TYPED = ("convert", "reinterpret", "const_type", "regval_type", "deref_type", "xderef_type")
# Expressions refer to other variables' expressions. Compilers nest two or three.
_DEEPEST, _MOST_STEPS = 8, 20_000


class UnlocatableError(MalformedError):
    """The DWARF is sound, but does not settle where this one value is."""


class ExpressionReader:
    """Reads the expressions that need no place in the code, such as those of members."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._depth = self._steps = 0

    def read(self, block: bytes, owner: Node) -> Expression:
        """`owner` is the entry that has the expression."""
        if not self._depth:
            self._steps = 0
        parsed = list(operations_with_ends(block, owner.tree))
        self._steps += len(parsed)
        if self._depth >= _DEEPEST or self._steps > _MOST_STEPS:
            raise LimitError("an expression is too long, or refers to others too deeply")
        indexes = {0: 0} | {end: at for at, (_, end) in enumerate(parsed, 1)}
        steps = []
        self._depth += 1
        try:
            for at, (operation, end) in enumerate(parsed, 1):
                name = operation.name
                if name in ("bra", "skip"):
                    if (index := indexes.get(end + operation.numbers[0])) is None:
                        raise MalformedError("an expression branches into an operation")
                    steps.append(ExpressionStep(name, (index,)))
                elif at < len(parsed) and parsed[at][0].name == "form_tls_address":
                    steps.append(self._thread_offset(operation, owner))
                elif name == "addr" and self._is_discarded(operation.numbers[0]):
                    return ()
                else:
                    steps.append(self._step(operation, owner))
        finally:
            self._depth -= 1
        return tuple(steps)

    def location(self, variable: Node) -> Expression:
        raise UnlocatableError("a type's layout depends on a variable")

    def value_of(self, variable: Node) -> ExpressionStep:
        shape = shape_of(variable.type())
        return ExpressionStep(
            "variable_value",
            inner=self.location(variable),
            size=shape.size or variable.tree.unit.encoding.address_size,
            encoding="signed" if shape.signed else "unsigned",
        )

    def _is_discarded(self, address: int) -> bool:
        if self._target.is_relocatable:
            raise UnlocatableError("the file is relocatable, so its data has no addresses")
        return self._target.static(address) == OPTIMIZED_OUT

    def _thread_offset(self, operation: Operation, owner: Node) -> ExpressionStep:
        if operation.name not in ("addr", "constx", "const_index"):
            return self._step(operation, owner)
        [number] = operation.numbers
        if operation.name != "addr":
            number = owner.tree.address_at(number)
        # gcc puts the variable's address in .debug_addr, and clang its offset.
        block = self._target.thread_block
        is_address, is_offset = number in block, number < block.stop - block.start
        if is_address == is_offset:
            raise UnlocatableError("its offset in the thread's storage is ambiguous")
        return ExpressionStep("const", (number - block.start if is_address else number,))

    def _step(self, operation: Operation, owner: Node) -> ExpressionStep:
        name, numbers, block = operation
        start = owner.tree.unit.offset
        if name in _TYPED:
            base = underlying(owner.at(_offset(start + numbers[-1]))) if numbers[-1] else None
            if base is None:
                return ExpressionStep(name, numbers[:-1], block)
            encoding = encoding_of(base, self._target.architecture)
            size = base.number(dw.AT_BYTE_SIZE)
            return ExpressionStep(name, numbers[:-1], block, size=size, encoding=encoding)
        match name:
            case "constx" | "const_index":
                return ExpressionStep("const", (owner.tree.address_at(numbers[0]),))
            case "entry_value":
                return ExpressionStep(name, inner=self.read(block, owner))
            case "call2" | "call4" | "call_ref":
                callee = owner.at(_offset(numbers[0] + (0 if name == "call_ref" else start)))
                return ExpressionStep("call", inner=self.location(callee))
            case "variable_value":
                return self.value_of(owner.at(numbers[0]))
            case "implicit_pointer":
                return ExpressionStep(name, numbers[1:], inner=self.location(owner.at(numbers[0])))
            case "parameter_ref":
                return ExpressionStep(name, (parameter_key(owner.at(start + numbers[0])),))
        return ExpressionStep(name, numbers, block)


class FrameExpressionReader(ExpressionReader):
    """Reads the expressions that hold at one address."""

    def __init__(
        self,
        target: Target,
        variables: UnitVariables,
        lists: LocationLists,
        address: int,
        in_scope: Collection[Node],
    ) -> None:
        super().__init__(target)
        self.address = address
        self._variables = variables
        self._lists = lists
        self._in_scope = in_scope

    def attribute(self, node: Node, *names: int) -> Expression:
        """The expression in the first of these attributes that the entry has."""
        for name in names:
            if name in node.attributes:
                return self.read(self._lists.expression(node, name, self.address), node)
        return ()

    def location(self, variable: Node) -> Expression:
        definitions = self._variables.definitions(variable)
        if not definitions and variable not in self._in_scope:
            # An expression or an array may name the abstract entry of an inlined variable.
            instances = [node for node in self._in_scope if variable in node.lineage[0][1:]]
            if len(instances) == 1:
                definitions = self._variables.definitions(instances[0])
        places = set(map(self._stated, definitions))
        if len(places) > 1:
            raise UnlocatableError(AMBIGUOUS_STATIC)
        return places.pop() if places else ()

    def _stated(self, node: Node) -> Expression:
        if dw.AT_LOCATION in node.attributes:
            return self.attribute(node, dw.AT_LOCATION)
        constant = node.attributes[dw.AT_CONST_VALUE]
        value = constant.block
        if value is None:
            size = shape_of(node.type()).size
            if size is None and (text := node.tree.string(constant.stored)):
                value = text + b"\0"  # gcc's form for an array of char
            elif size and 0 < size <= WIDEST_NUMBER:
                value = (constant.number % (1 << 8 * size)).to_bytes(size, self._target.byte_order)
            else:
                raise UnlocatableError("it is a constant of unknown size")
        return (ExpressionStep("implicit_value", block=value),)


def parameter_key(parameter: Node) -> int:
    """A caller and a callee may name different instances of a parameter's one declaration."""
    return parameter.lineage[0][-1].reference_from(parameter)


def _offset(number: int) -> int:
    return number % (1 << 64)
