"""Marks the steps of answering a request that the fast path may leave out.

The fast path answers without aiohttp, so no middleware or response hook runs for it.
It is therefore open only while every one of those carries this mark, or is one whose work the fast
path does itself: a `HeaderRule`, or the check of read tokens.
"""

from collections.abc import Callable, MutableMapping
from typing import TypeVar, final
from weakref import WeakSet

from aiohttp import web

Step = TypeVar("Step")

# Not an attribute, which a wrapper or a subclass would inherit without anyone having decided so.
SKIPPABLE: WeakSet[object] = WeakSet()


def skippable(step: Step) -> Step:
    """Declares that a plain GET of a file is answered the same, and as safely, without `step`."""
    SKIPPABLE.add(step)
    return step


@final
class HeaderRule:
    """A response hook that edits the headers by looking at nothing else. So the fast path can
    apply it once to each answer that it keeps."""

    def __init__(self, edit: Callable[[MutableMapping[str, str]], None]) -> None:
        self.edit = edit

    async def __call__(self, request: web.Request, response: web.StreamResponse) -> None:
        self.edit(response.headers)
