"""Rust's strings, slices and vectors, and which of its pointers are safe to follow."""

import re

from msgspec.structs import replace

from symserver.values.render.library import PartRenderer, require, require_extent
from symserver.values.render.strings import counted_string
from symserver.values.render.typed_object import TypedObject, UnfamiliarLayoutError, layout_of
from symserver.wire.crashes.values import Value

# Unlike a raw pointer, each of these always leads to a live object.
SAFE_POINTER = re.compile(r"&(mut )?|alloc::boxed::Box<")
_STR = re.compile(rf"({SAFE_POINTER.pattern})str($|[,>])")
_SLICE = re.compile(rf"({SAFE_POINTER.pattern})\[")


def rust_value(value: TypedObject, renderer: PartRenderer) -> Value | None:
    """None if it is of no type that is known here."""
    if _STR.match(value.name) or _SLICE.match(value.name):
        pointer, length = value.field("data_ptr"), value.field("length").unsigned()
        if _STR.match(value.name):
            return _text(value, pointer.unsigned(), length)
        element = layout_of(pointer.layout.target, value.context)
        return renderer.sequence(value, element, pointer.unsigned(), length)
    if value.name == "alloc::string::String":
        start, length, capacity = _buffer(value)
        text = _text(value, start, length)
        return text if text.kind == "unknown" else replace(text, capacity=capacity)
    if value.name.startswith("alloc::vec::Vec<"):
        # Newer versions keep a pointer to bytes, so only the type's argument names the element.
        if not value.layout.template_arguments:
            raise UnfamiliarLayoutError
        element = layout_of(value.layout.template_arguments[0].type, value.context)
        if element.size == 0:  # such a vector allocates nothing, and its capacity stays 0
            return renderer.sequence(value, element, 1, value.field("len").unsigned())
        start, length, capacity = _buffer(value)
        return replace(renderer.sequence(value, element, start, length), capacity=capacity)
    return None


def _buffer(vector: TypedObject) -> tuple[int, int, int]:
    start = vector.field("ptr").unwrapped().unsigned()
    length, capacity = vector.field("len").unsigned(), vector.field("cap").unwrapped().unsigned()
    require(start and length <= capacity)
    require_extent(vector, start, capacity)
    return start, length, capacity


def _text(owner: TypedObject, start: int, length: int) -> Value:
    require_extent(owner, start, length)
    return counted_string(owner.context, start, length)
