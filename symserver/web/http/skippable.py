"""Marks the steps of answering a request that the fast path may leave out.

The fast path answers without aiohttp, so no middleware, response hook or access logger runs for it.
It is therefore open only while every one of those carries this mark.
"""

from typing import TypeVar
from weakref import WeakSet

Step = TypeVar("Step")

# Not an attribute, which a wrapper or a subclass would inherit without anyone having decided so.
SKIPPABLE: WeakSet[object] = WeakSet()


def skippable(step: Step) -> Step:
    """Declares that a plain GET of a file is answered the same, and as safely, without `step`."""
    SKIPPABLE.add(step)
    return step
