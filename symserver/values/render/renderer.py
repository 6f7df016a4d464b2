"""Walks one variable's pointers, arrays and structs, within bounds of depth and size."""

import contextlib
import math
from collections.abc import Callable, Sequence
from itertools import groupby

from msgspec.structs import replace

from indexer.dwarf.variables.layouts import Dimension, Member, TypeId, TypeLayout
from symserver.values.numbers import UnknownValueError
from symserver.values.objects import ObjectBytes, ValueContext
from symserver.values.render.go import go_value
from symserver.values.render.library import require_extent
from symserver.values.render.libstdcxx import libstdcxx_value, size_of
from symserver.values.render.rust import SAFE_POINTER, rust_value
from symserver.values.render.scalars import base_value, enum_value, raw_value
from symserver.values.render.strings import MOST_TEXT, string_value, terminated_string
from symserver.values.render.typed_object import TypedObject, UnfamiliarLayoutError, layout_of
from symserver.wire.crashes.values import MemberValue, Value

# The first two are gdb's defaults too.
_MOST_DEPTH, _MOST_ELEMENTS = 20, 200
_MOST_POINTERS_FOLLOWED = 3  # one behind the other
_MOST_VALUES = 2000  # in one variable
_FEWEST_REPEATS = 10
_CHARACTERS = ("signed_char", "unsigned_char")


def render(type_id: TypeId, variable: ObjectBytes, context: ValueContext) -> Value:
    if variable == ObjectBytes():
        return Value.unknown("optimized_out")
    renderer = _Renderer()
    return renderer.nested(
        lambda: renderer.show(TypedObject(layout_of(type_id, context), variable, context))
    )


class _Renderer:
    def __init__(self) -> None:
        self._depth = 0
        self._count = 0
        self._followed: list[tuple[int | None, TypeId | None]] = []

    def nested(self, show: Callable[[], Value]) -> Value:
        """Shows one part, so that what is unknown about it does not spoil the rest."""
        self._count += 1
        if self._depth > _MOST_DEPTH:
            return Value.unknown("too_deep")
        self._depth += 1
        try:
            return show()
        except UnknownValueError as error:
            return Value.unknown(error.reason, error.hint)
        finally:
            self._depth -= 1

    def show(self, value: TypedObject) -> Value:
        layout = value.layout
        match layout.kind:
            case "base":
                return base_value(value)
            case "enum":
                return enum_value(value)
            case "pointer" | "reference":
                is_safe = layout.kind == "reference" or bool(SAFE_POINTER.match(value.name))
                return self.pointer(value, follow=is_safe)
            case "member_pointer":
                return raw_value(value)
            case "array" if layout.dimensions:
                counts = [_count_of(each, value.context) for each in layout.dimensions]
                return self._array(value, layout_of(layout.target, value.context), counts)
            case "struct" | "union":
                return self._as_library_type(value) or self._aggregate(value)
        return Value.unknown("unsupported", layout.hint)

    def pointer(self, pointer: TypedObject, *, follow: bool) -> Value:
        context, target_id = pointer.context, pointer.layout.target
        run = pointer.unknown_run(pointer.bit_offset, pointer.width())
        if run and run.target:
            target = self._target(target_id, run.target, context)
            shown = replace(Value.unknown(run.reason, run.hint), kind="pointer", target=target)
        else:
            address = pointer.unsigned()
            shown = Value(kind="pointer", value=hex(address), symbol=context.symbol_at(address))
            # Asking for the target of every pointer would fetch many structs that are not shown.
            at_hand = context.type_at_hand(target_id) if target_id and address else None
            if at_hand and _is_character(at_hand) and not follow:
                shown = replace(shown, target=terminated_string(context, address))
            elif follow and address and target_id:
                target = self._target(target_id, ObjectBytes(address=address), context)
                shown = replace(shown, target=target)
        return replace(shown, kind="reference") if pointer.layout.kind == "reference" else shown

    def sequence(self, owner: TypedObject, element: TypeLayout, start: int, count: int) -> Value:
        size = size_of(element, owner.context.word_size)
        require_extent(owner, start, count * size)
        return self.elements(count, lambda at: self.show(owner.at(element, start + at * size)))

    def elements(self, count: int, element_at: Callable[[int], Value]) -> Value:
        shown: list[Value] = []
        while len(shown) < min(count, _MOST_ELEMENTS) and self._count < _MOST_VALUES:
            shown.append(self.nested(lambda: element_at(len(shown))))
        runs: list[Value] = []
        for value, equal in groupby(shown):
            repeats = len(list(equal))
            is_long = repeats >= _FEWEST_REPEATS
            runs += [replace(value, repeats=repeats)] if is_long else [value] * repeats
        return Value(kind="array", length=count, elements=runs, truncated=len(shown) < count)

    def _target(self, type_id: TypeId | None, target: ObjectBytes, context: ValueContext) -> Value:
        if target.address is not None and (target.address, type_id) in self._followed:
            return Value.unknown("cycle")
        if len(self._followed) >= _MOST_POINTERS_FOLLOWED:
            return Value.unknown("too_deep")
        self._followed.append((target.address, type_id))
        shown = self.nested(
            lambda: self.show(TypedObject(layout_of(type_id, context), target, context))
        )
        self._followed.pop()
        return shown

    def _array(self, array: TypedObject, element: TypeLayout, counts: Sequence[int]) -> Value:
        if not counts:
            return self.show(array.part(element, 0))
        count, *inner = counts
        if not inner and _is_character(element) and (text := _as_text(array, element, count)):
            return text
        stride = math.prod(inner) * size_of(element, array.context.word_size)
        return self.elements(
            count, lambda at: self._array(array.part(array.layout, at * stride), element, inner)
        )

    def _as_library_type(self, value: TypedObject) -> Value | None:
        language = value.layout.language
        known = {"rust": rust_value, "go": go_value}.get(language or "", libstdcxx_value)
        with contextlib.suppress(UnfamiliarLayoutError):
            return known(value, self)
        return None

    def _aggregate(self, value: TypedObject) -> Value:
        layout = value.layout
        if layout.is_incomplete:
            return Value.unknown("incomplete_type")
        if layout.variants:
            return self._variant(value)
        members = []
        for member in layout.members:
            if self._count >= _MOST_VALUES:
                break
            members.append(self._member(value, member))
        is_cut = len(members) < len(layout.members)
        first = members[0].value if members and not is_cut else None
        if first and first.kind == "unknown" and all(each.value == first for each in members):
            return first
        is_union = layout.kind == "union"
        return Value(kind="union" if is_union else "struct", members=members, truncated=is_cut)

    def _member(self, holder: TypedObject, member: Member) -> MemberValue:
        value = self.nested(lambda: self.show(holder.member(member)))
        base = holder.context.type(member.type) if member.is_base else None
        return MemberValue(
            name=base.name if base else member.name, base=member.is_base, value=value
        )

    def _variant(self, enum: TypedObject) -> Value:
        """Each case of a Rust enum has one member: a struct that is named after the case."""
        layout = enum.layout
        tag = enum.member(layout.discriminant).unsigned() if layout.discriminant else None
        cases = {variant.value: variant.members for variant in layout.variants}
        if not (members := cases.get(tag, cases.get(None))):
            return Value.unknown("invalid")
        fields = self.nested(lambda: self._aggregate(enum.member(members[0])))
        return replace(fields, kind="variant", name=members[0].name)


def _is_character(layout: TypeLayout) -> bool:
    return layout.kind == "base" and layout.encoding in _CHARACTERS and layout.size == 1


def _count_of(dimension: Dimension, context: ValueContext) -> int:
    if dimension.count is None and not dimension.count_expression:
        raise UnknownValueError("incomplete_type", "the array's length is not stated")
    count = dimension.count
    if count is None and (count := context.compute(dimension.count_expression)) is None:
        raise UnknownValueError("optimized_out", "the array's length is not known")
    if not 0 <= count < 1 << 8 * context.word_size - 1:
        raise UnknownValueError("invalid", "the array's length is not set yet")
    return count


def _as_text(array: TypedObject, element: TypeLayout, count: int) -> Value | None:
    """None if its elements say more: some are unknown, or they are bytes and not text."""
    try:
        data = array.data(min(count, MOST_TEXT))
    except UnknownValueError:
        return None
    is_cut = count > MOST_TEXT
    text = data.rstrip(b"\0")
    if element.name != "char" and not (text and text.isascii() and text.decode().isprintable()):
        return None
    return string_value(data if is_cut else text, count, truncated=is_cut)
