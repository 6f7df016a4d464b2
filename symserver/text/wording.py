"""Puts the frames of an answer into words only once, however often the log has its address."""

from collections.abc import Callable
from typing import Generic, TypeVar

from symserver.wire.response import Frame

Words = TypeVar("Words")

_MOST_KEPT = 100_000


class Wording(Generic[Words]):
    def __init__(self, word: Callable[[Frame], Words]) -> None:
        self._word = word
        # The answers for one address share one list of frames, so its identity is the key. The
        # list is kept too, or else another one could come to have that identity.
        self._known: dict[int, tuple[list[Frame], list[Words]]] = {}

    def of(self, frames: list[Frame]) -> list[Words]:
        if (known := self._known.get(id(frames))) is None:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            known = self._known[id(frames)] = frames, list(map(self._word, frames))
        return known[1]

    def forget(self) -> None:
        self._known.clear()
