"""Go's strings and slices."""

from msgspec.structs import replace

from symserver.values.render.library import PartRenderer, require, require_extent
from symserver.values.render.strings import counted_string
from symserver.values.render.typed_object import TypedObject, layout_of
from symserver.wire.crashes.values import Value

_SLICE, _STRING = 23, 24  # as reflect.Kind numbers them


def go_value(value: TypedObject, renderer: PartRenderer) -> Value | None:
    """None if it is of no type that is known here."""
    if value.layout.go_kind == _STRING:
        start, length = value.field("str").unsigned(), value.field("len").number()
        require_extent(value, start, length)
        return counted_string(value.context, start, length)
    if value.layout.go_kind == _SLICE:
        array, length = value.field("array"), value.field("len").number()
        capacity = value.field("cap").number()
        require(0 <= length <= capacity)
        element = layout_of(array.layout.target, value.context)
        shown = renderer.sequence(value, element, array.unsigned(), length)
        return replace(shown, capacity=capacity)
    return None
