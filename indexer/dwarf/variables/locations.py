"""Says in plain terms where a location expression puts a value."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from indexer.arch.model import Architecture
from indexer.base.errors import LimitError, MalformedError
from indexer.dwarf import constants as dw
from indexer.dwarf.depth import circular_references
from indexer.dwarf.operations import Operation, parse_operations
from indexer.dwarf.tree import Tree
from indexer.dwarf.variables.nodes import Node
from indexer.dwarf.variables.records import Location, Piece
from indexer.dwarf.variables.type_names import QUALIFIERS

OPTIMIZED_OUT = Location(kind="optimized_out")

_POINTERS = (dw.TAG_POINTER_TYPE, dw.TAG_REFERENCE_TYPE, dw.TAG_RVALUE_REFERENCE_TYPE)
WIDEST_NUMBER = 16


class Shape(NamedTuple):
    """As much of a type as it takes to read a constant. Only an integer has `signed`."""

    size: int | None = None
    signed: bool | None = None
    error: LimitError | None = None  # the limit that kept the type from being read


def shape_of(node: Node | None) -> Shape:
    size = None
    seen: set[Node] = set()
    while node is not None:
        if node in seen:
            raise circular_references(node.offset)
        seen.add(node)
        node.check_depth(len(seen))
        size = size or node.number(dw.AT_BYTE_SIZE)
        encoding = node.number(dw.AT_ENCODING)
        if node.tag in _POINTERS:
            return Shape(size or node.tree.unit.encoding.address_size, False)
        if encoding in dw.ATES_SIGNED or encoding in dw.ATES_UNSIGNED:
            return Shape(size, encoding in dw.ATES_SIGNED)
        if dw.AT_SIGNATURE in node.attributes:
            node = node.follow(dw.AT_SIGNATURE)
        elif node.tag in QUALIFIERS or node.tag in (dw.TAG_TYPEDEF, dw.TAG_ENUMERATION_TYPE):
            node = node.follow(dw.AT_TYPE)
        else:
            break
    return Shape(size)


class Target(NamedTuple):
    """The file that the locations are in. `static` gives the location for an address in it."""

    architecture: Architecture
    byte_order: Literal["little", "big"]
    is_relocatable: bool
    static: Callable[[int], Location]
    thread_block: range  # the addresses of the sections that each thread has a copy of


class Locator:
    """Locates the variables of one function at one address."""

    def __init__(self, target: Target, frame_base: Callable[[], list[Operation]]) -> None:
        self._target = target
        self._frame_base = frame_base

    def locate(self, expression: bytes, tree: Tree, shape: Shape) -> Location:
        pieces = []
        pending: list[Operation] = []
        for operation in parse_operations(expression, tree):
            if operation.name in ("piece", "bit_piece"):
                is_bits = operation.name == "bit_piece"
                bits, skipped = operation.numbers if is_bits else (8 * operation.numbers[0], 0)
                part = self._simple(pending, tree, Shape((skipped + bits + 7) // 8))
                pieces.append(Piece(bit_size=bits, bit_offset=skipped, location=part))
                pending = []
            elif operation.name not in ("uninit", "nop"):
                pending.append(operation)
        if not pieces:
            return self._simple(pending, tree, shape)
        if pending:
            raise MalformedError("an expression goes on after its last piece")
        if all(piece.location == OPTIMIZED_OUT for piece in pieces):
            return OPTIMIZED_OUT
        return Location(kind="pieces", pieces=pieces)

    def constant(self, value: int | bytes, shape: Shape) -> Location:
        if shape.error is not None:
            raise shape.error
        order = self._target.byte_order
        if isinstance(value, int):
            if not shape.size or not 0 < shape.size <= WIDEST_NUMBER:
                return Location(kind="constant")
            value = (value % (1 << 8 * shape.size)).to_bytes(shape.size, order)
        if shape.signed is None or len(value) != shape.size or len(value) > WIDEST_NUMBER:
            return Location(kind="constant", bytes=value.hex())
        number = int.from_bytes(value, order, signed=shape.signed)
        return Location(kind="constant", value=str(number))

    def _simple(self, operations: list[Operation], tree: Tree, shape: Shape) -> Location:
        match operations:
            case []:
                return OPTIMIZED_OUT
            case [("reg", (number,), _)]:
                return self._at_register("register", number)
            case [("breg", (number, offset), _)]:
                return self._at_register("memory", number, offset)
            case [("call_frame_cfa", _, _)]:  # Go's way to say an offset of 0
                return Location(kind="frame", base="cfa", offset=0)
            case [("fbreg", (offset,), _)]:
                match self._frame_base():
                    case [("call_frame_cfa", _, _)]:
                        return Location(kind="frame", base="cfa", offset=offset)
                    case [("call_frame_cfa", _, _), ("const", (more,), _), ("plus", _, _)]:
                        return Location(kind="frame", base="cfa", offset=offset + more)
                    case [("reg", (number,), _)]:
                        return self._at_register("frame", number, offset, "register")
                    case [("breg", (number, more), _)]:
                        return self._at_register("frame", number, offset + more, "register")
                    case []:
                        return Location(kind="unknown", hint="the function has no frame base here")
            case [("addr", (address,), _)]:
                return self._target.static(address)
            case [("addr", (address,), _), ("plus_uconst", (offset,), _)]:
                return self._target.static(address + offset)
            case [("const", (offset,), _), ("form_tls_address", _, _)]:
                known = None if self._target.is_relocatable else offset
                return Location(kind="thread_local", offset=known)
            case [("constx" | "const_index", _, _), ("form_tls_address", _, _)]:
                # gcc puts the variable's address in .debug_addr, and clang its offset.
                return Location(kind="thread_local")
            case [("const", (value,), _), ("stack_value", _, _)]:
                return self.constant(value, shape)
            case [("implicit_value", _, block)] | [("const_type", _, block), ("stack_value", _, _)]:
                return self.constant(block, shape)
        if self._target.is_relocatable and any(step.name == "addr" for step in operations):
            return Location(kind="computed")  # its addresses are ones that we made up
        return Location(kind="computed", expression=self._spell(operations, tree))

    def _at_register(
        self, kind: str, number: int, offset: int | None = None, base: str | None = None
    ) -> Location:
        name = self._target.architecture.register_name(number)
        return Location(kind=kind, base=base, register=name, dwarf_register=number, offset=offset)

    def _spell(self, operations: list[Operation], tree: Tree, is_nested: bool = False) -> str:
        steps = []
        for name, numbers, block in operations:
            words = [hex(number) if name == "addr" else str(number) for number in numbers]
            if name in ("reg", "breg", "regval_type"):
                words[0] = self._target.architecture.register_name(numbers[0]) or words[0]
            elif name == "implicit_pointer":
                del words[0]  # the offset of an entry, which tells a reader nothing
            if name == "entry_value" and not is_nested:
                words.append(self._spell(parse_operations(block, tree), tree, True))
            elif block:
                words.append(block.hex())
            steps.append(f"{name}({', '.join(words)})" if words else name)
        return " ".join(steps)
