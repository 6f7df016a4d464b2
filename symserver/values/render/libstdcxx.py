"""libstdc++'s strings, vectors and smart pointers."""

import re
import struct

from msgspec.structs import replace

from indexer.dwarf.variables.layouts import TypeLayout
from symserver.values.numbers import UnknownValueError
from symserver.values.render.library import PartRenderer, require, require_extent
from symserver.values.render.strings import counted_string
from symserver.values.render.typed_object import TypedObject, UnfamiliarLayoutError, layout_of
from symserver.wire.crashes.values import Value

_OF_CHAR = r"<char, ?std::char_traits<char>(, ?std::allocator<char>)? ?>"
_STRING = re.compile(rf"std::(__cxx11::)?basic_string{_OF_CHAR}")
_STRING_VIEW = re.compile(rf"std::basic_string_view{_OF_CHAR}")
_SMART_POINTER = re.compile(r"std::(unique|shared|weak)_ptr<")
_POINTER_TO_ARRAY = re.compile(r"std::\w+<[^<>,]*(<.*>)? ?\[\d*\][,>]")
_LOCAL_BUFFER = 16
_COUNTS = struct.Struct("<ii")


def libstdcxx_value(value: TypedObject, renderer: PartRenderer) -> Value | None:
    """None if it is of no type that is known here."""
    if match := _STRING.fullmatch(value.name):
        return _string(value) if match[1] else _string_of_old_abi(value)
    if _STRING_VIEW.fullmatch(value.name):
        start, length = value.field("_M_str").unsigned(), value.field("_M_len").unsigned()
        require_extent(value, start, length)
        return counted_string(value.context, start, length)
    if not value.name.endswith(">"):  # a nested class, such as std::vector<int>::_Guard
        return None
    if value.name.startswith("std::vector<bool,"):
        return _bit_vector(value, renderer)
    if value.name.startswith("std::vector<"):
        return _vector(value, renderer)
    if match := _SMART_POINTER.match(value.name):
        return _unique(value, renderer) if match[1] == "unique" else _shared(value, renderer)
    return None


def size_of(layout: TypeLayout, word_size: int) -> int:
    """clang only declares std::string, but the library's ABI fixes its size."""
    if layout.size is not None and layout.size >= 0 and not layout.is_incomplete:
        return layout.size
    if match := _STRING.fullmatch(layout.name or ""):
        return 2 * word_size + _LOCAL_BUFFER if match[1] else word_size
    raise UnknownValueError("incomplete_type")


def _string(string: TypedObject) -> Value:
    """It is read by the ABI and not by its members, which clang does not describe."""
    start, length, address = string.word(0), string.word(1), string.address
    capacity = None
    if address is not None:
        is_local = start == address + 2 * string.context.word_size
        capacity = _LOCAL_BUFFER - 1 if is_local else string.word(2)
    return _checked_string(string, start, length, capacity)


def _string_of_old_abi(string: TypedObject) -> Value:
    """The length, the capacity and a count of references lie just before the text."""
    start, header_size = string.word(0), 3 * string.context.word_size
    require(start > header_size)
    header = string.at(string.layout, start - header_size)
    return _checked_string(string, start, header.word(0), header.word(1))


def _checked_string(string: TypedObject, start: int, length: int, capacity: int | None) -> Value:
    require(capacity is None or length <= capacity)
    require_extent(string, start, (length if capacity is None else capacity) + 1)
    require(string.context.read(start + length, 1) in (b"\0", b""))
    value = counted_string(string.context, start, length)
    return value if value.kind == "unknown" else replace(value, capacity=capacity)


def _vector(vector: TypedObject, renderer: PartRenderer) -> Value:
    first = vector.field("_M_start")
    if first.layout.kind != "pointer":
        raise UnfamiliarLayoutError
    start, finish = first.unsigned(), vector.field("_M_finish").unsigned()
    element = layout_of(first.layout.target, vector.context)
    size = size_of(element, vector.context.word_size)
    require(size and start <= finish and (finish - start) % size == 0)
    capacity = None
    if (end := _if_known(vector.field("_M_end_of_storage"))) is not None:
        require(finish <= end and (end - start) % size == 0)
        capacity = (end - start) // size
    require_extent(vector, start, (end or finish) - start)
    return replace(
        renderer.sequence(vector, element, start, (finish - start) // size), capacity=capacity
    )


def _if_known(number: TypedObject) -> int | None:
    """The optimiser often drops a capacity that nothing reads."""
    try:
        return number.unsigned()
    except UnknownValueError:
        return None


def _bit_vector(vector: TypedObject, renderer: PartRenderer) -> Value:
    start, last = vector.field("_M_start").field("_M_p").unsigned(), vector.field("_M_finish")
    finish, extra = last.field("_M_p").unsigned(), last.field("_M_offset").unsigned()
    end = vector.field("_M_end_of_storage").unsigned()
    require(start <= finish <= end and extra < 8 * vector.context.word_size)
    require_extent(vector, start, end - start + extra)
    bits = vector.at(vector.layout, start)
    return renderer.elements(
        8 * (finish - start) + extra,
        lambda index: Value(kind="boolean", value="true" if bits.bits(1, index) else "false"),
    )


def _unique(owner: TypedObject, renderer: PartRenderer) -> Value:
    # It holds a tuple of the pointer and the deleter, which may be a pointer too.
    for _, part in owner.parts():
        if part.name.startswith("std::_Head_base<0"):
            return _owned(owner, part.field("_M_head_impl"), renderer, is_alive=True)
    raise UnfamiliarLayoutError


def _shared(owner: TypedObject, renderer: PartRenderer) -> Value:
    pointer, uses, weak = owner.field("_M_ptr"), 0, 0
    if block := owner.field("_M_pi").unsigned():
        # The two counts follow the control block's pointer to its vtable.
        counts = owner.at(owner.layout, block + owner.context.word_size).data(_COUNTS.size)
        uses, weak = _COUNTS.unpack(counts)
        require(uses >= 0 and weak > 0)
        weak -= uses > 0  # all the owners together hold one weak reference
    value = _owned(owner, pointer, renderer, is_alive=uses > 0)
    return replace(value, use_count=uses, weak_count=weak)


def _owned(
    owner: TypedObject, pointer: TypedObject, renderer: PartRenderer, *, is_alive: bool
) -> Value:
    if pointer.layout.kind != "pointer":
        raise UnfamiliarLayoutError
    return renderer.pointer(pointer, follow=is_alive and not _POINTER_TO_ARRAY.match(owner.name))
