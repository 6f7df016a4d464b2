"""What the modules for library types have in common."""

from collections.abc import Callable
from typing import Protocol

from indexer.dwarf.variables.layouts import TypeLayout
from symserver.values.numbers import UnknownValueError
from symserver.values.render.typed_object import TypedObject
from symserver.wire.crashes.values import Value


class PartRenderer(Protocol):
    """Shows what a library type holds, within the bounds of the variable that it is a part of."""

    def elements(self, count: int, element_at: Callable[[int], Value]) -> Value: ...

    def sequence(
        self, owner: TypedObject, element: TypeLayout, start: int, count: int
    ) -> Value: ...

    def pointer(self, pointer: TypedObject, *, follow: bool) -> Value: ...


def require(invariant: object) -> None:
    """An object that has not been constructed yet must not pass for a plausible one."""
    if not invariant:
        raise UnknownValueError("invalid", "not initialised, or damaged")


def require_extent(owner: TypedObject, start: int, size: int) -> None:
    """No allocation starts at 0, or takes half of the address space."""
    highest = 1 << 8 * owner.context.word_size
    require(not size or (start and 0 < size < highest // 2 and start + size <= highest))
