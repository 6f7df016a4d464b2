"""The parts of a struct, a class or a union: fields, bases, variants and template arguments."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.dwarf import constants as dw
from indexer.dwarf.variables.base_types import integer_of, wrapped
from indexer.dwarf.variables.expressions import ExpressionReader
from indexer.dwarf.variables.layouts import (
    ExpressionStep,
    Member,
    TemplateArgument,
    TypeId,
    Variant,
)
from indexer.dwarf.variables.locations import WIDEST_NUMBER, shape_of
from indexer.dwarf.variables.nodes import Node
from indexer.dwarf.variables.type_names import TEMPLATE_PARAMETERS

_FIELDS = (dw.TAG_MEMBER, dw.TAG_INHERITANCE)


def read_members(
    owner: Node, expressions: ExpressionReader, held: Callable[[Node | None], TypeId]
) -> tuple[Member, ...]:
    """`held` gives the id of a member's type."""
    # Before DWARF 5, a static member is a member that is only declared.
    fields = (node for node in owner.children(_FIELDS) if not node.number(dw.AT_DECLARATION))
    return tuple(_member(node, expressions, held) for node in fields)


def read_variants(
    owner: Node, expressions: ExpressionReader, held: Callable[[Node | None], TypeId]
) -> tuple[Member | None, tuple[Variant, ...]]:
    """The discriminant and the variants."""
    parts = owner.children((dw.TAG_VARIANT_PART,))
    if not parts:
        return None, ()
    cases = parts[0].children((dw.TAG_VARIANT,))
    if len(parts) > 1 or any(dw.AT_DISCR_LIST in case.attributes for case in cases):
        raise MalformedError("only variants of the kind that Rust has are supported")
    tag = parts[0].follow(dw.AT_DISCR)
    size, is_signed, _ = shape_of(tag and tag.type())
    variants = []
    for case in cases:
        value = integer_of(case, dw.AT_DISCR_VALUE, None, False)
        if value is not None and size and 0 < size <= WIDEST_NUMBER:
            # LLVM gives a negative value the narrowest form that holds it.
            if is_signed and (width := case.attributes[dw.AT_DISCR_VALUE].width):
                value = wrapped(value, width, True)
            value = wrapped(value, size, False)
        variants.append(Variant(read_members(case, expressions, held), value))
    return _member(tag, expressions, held) if tag else None, tuple(variants)


def read_template_arguments(
    owner: Node, id_of: Callable[[Node | None], TypeId | None]
) -> Iterator[TemplateArgument]:
    for child in owner.children(TEMPLATE_PARAMETERS):
        is_pack = child.tag == dw.TAG_GNU_TEMPLATE_PARAMETER_PACK
        for node in child.children(TEMPLATE_PARAMETERS) if is_pack else [child]:
            value = None
            if dw.AT_CONST_VALUE in node.attributes:
                size, is_signed, _ = shape_of(node.type())
                if is_signed is not None:
                    value = integer_of(node, dw.AT_CONST_VALUE, size, is_signed)
            yield TemplateArgument(child.name() or None, id_of(node.type()), value)


def _member(
    node: Node, expressions: ExpressionReader, held: Callable[[Node | None], TypeId]
) -> Member:
    is_base = node.tag == dw.TAG_INHERITANCE
    member = Member(
        held(node.type()),
        None if is_base else node.name() or None,
        is_base=is_base,
        is_virtual=bool(node.number(dw.AT_VIRTUALITY)),
        is_artificial=bool(node.number(dw.AT_ARTIFICIAL)),
    )
    offset: int | None = 0  # a union's members state none
    if place := node.attributes.get(dw.AT_DATA_MEMBER_LOCATION):
        offset = node.number(dw.AT_DATA_MEMBER_LOCATION)
        if place.block is not None:
            match location := expressions.read(place.block, node):
                case (ExpressionStep("plus_uconst", (number,)),):
                    offset = number
                case _:
                    member = replace(member, location=location)
    bits = node.number(dw.AT_BIT_SIZE)
    if offset is None:
        return replace(member, bit_size=bits)
    offset, bit_offset = divmod(8 * offset + _first_bit(node, bits or 0), 8)
    return replace(member, offset=offset, bit_size=bits, bit_offset=bit_offset)


def _first_bit(node: Node, bits: int) -> int:
    if (first := node.number(dw.AT_DATA_BIT_OFFSET)) is not None:
        return first
    if (from_top := node.number(dw.AT_BIT_OFFSET)) is None:
        return 0
    # The older form counts from the most significant bit of a unit of storage. It is negative if
    # a packed field reaches beyond that unit.
    from_top = wrapped(from_top, 8, True)
    if node.tree.unit.sections.big_endian:
        return from_top
    storage = node.number(dw.AT_BYTE_SIZE) or shape_of(node.type()).size
    if not storage:
        raise MalformedError(f".debug_info at {node.offset:#x}: a bit field's type has no size")
    return 8 * storage - from_top - bits
