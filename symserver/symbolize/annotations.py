"""Members that a request's options add to frames, and that take work of their own to find."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from symserver.symbolize.batch import Batch
from symserver.symbolize.builds import OpenBuild
from symserver.wire.response import Stats


class Annotator(Protocol):
    async def annotate(
        self, build: OpenBuild, batch: Batch, positions: Sequence[int], stats: Stats
    ) -> Mapping[int, Sequence[bytes]]:
        """For any of these positions, JSON members for each frame that `frame_places` lists.

        Members look like `"a":1,"b":2`, or are empty. A failure is told in them, not raised.
        """
