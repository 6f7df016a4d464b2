"""What symserver's own code may ask of a store or a server. It is not public, and may change."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

import msgspec

from indexer.base.errors import LimitError, MalformedError, UpstreamError
from symserver.wire.errors import RequestError, ServerError
from symserver.wire.request import MOST_SOURCE_LINES, Module, Request
from symserver.wire.response import ModuleResult
from symserver.wire.symbolizer import Symbolizer

# The types of the other questions load where they are used, since a lookup needs none of them.
if TYPE_CHECKING:
    from indexer.dwarf.variables.layouts import BuildLayouts
    from indexer.tables.loaded_model import LoadedBlocks
    from indexer.tables.probes.model import BiasSearch, BuildFindings
    from symserver.wire.crashes.blocks import BlocksRequest
    from symserver.wire.crashes.layouts import LayoutRequest
    from symserver.wire.crashes.probes import BiasRequest, CheckRequest
    from symserver.wire.crashes.segments import LinkedSegment
    from symserver.wire.inventory.fetching import BuildAvailability, FetchRequest
    from symserver.wire.inventory.holdings import Holdings
    from symserver.wire.inventory.named_builds import NamedBuild
    from symserver.wire.inventory.offers import ReleaseAnswer, ReleaseRequest

Answer = TypeVar("Answer")

_CANNOT_CHECK = "there is no store or server to check builds with"


def decode_answer(body: bytes, kind: type[Answer]) -> Answer:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ServerError(f"the answer is not one of symserver's: {error}") from error


def segments_in(fetch_cfi: Callable[[], bytes | None]) -> list[LinkedSegment]:
    from indexer.tables.unwinding import call_frames
    from symserver.wire.crashes.segments import LinkedSegment

    try:
        segments = call_frames.decode(blob).segments if (blob := fetch_cfi()) else []
    except (MalformedError, LimitError, UpstreamError):
        return []
    except RequestError as error:
        if error.code not in ("malformed", "too_large"):
            raise
        return []
    return [LinkedSegment(each.offset, each.address, each.size) for each in segments]


class SymbolProvider(Symbolizer):
    """A subclass must define `answer` and `close`. By default the other methods find nothing."""

    def symbolize(
        self,
        modules: Iterable[Module],
        *,
        demangle: bool = True,
        variables: bool = False,
        source_lines: int = 0,
    ) -> list[ModuleResult]:
        if not 0 <= source_lines <= MOST_SOURCE_LINES:
            raise RequestError(f"source_lines: give a number from 0 to {MOST_SOURCE_LINES}")
        return self.answer(Request(list(modules), demangle, source_lines, variables))

    @abstractmethod
    def answer(self, request: Request) -> list[ModuleResult]: ...

    def note_path(self, build_id: str, path: str) -> None:
        """Says where an input has seen the build. Only a command's provider looks there."""

    def notes(self) -> Iterable[str]:
        """Lines for the closing summary, about where the answers came from."""
        return ()

    def cfi(self, build_id: str) -> bytes | None:
        """The build's encoded call frame information, or None if the build is not stored."""
        return None

    def loaded_blocks(self, request: BlocksRequest) -> LoadedBlocks | None:
        """The constants and symbols in some blocks, or None if the build is not stored."""
        return None

    def code_segments(self, build_id: str) -> list[LinkedSegment]:
        """Those of the executable by which file offsets are read, or none if it is not at hand."""
        return segments_in(lambda: self.cfi(build_id))

    def holdings(self, build_id: str) -> Holdings | None:
        """The files that are stored for the build, or None if there are none."""
        return None

    def builds_named(self, path: str) -> list[NamedBuild]:
        """The stored builds that were found under this path's file name, the newest first."""
        return []

    def ids_starting(self, start: str) -> list[str]:
        """The build-ids that begin with these hex digits, whether stored or on offer."""
        return []

    def fetch_builds(self, request: FetchRequest) -> list[BuildAvailability]:
        """Fetches what repositories and upstreams offer, and says where each build then stands."""
        from symserver.wire.inventory.fetching import BuildAvailability, FileAvailability, FileState

        absent = FileAvailability(FileState.ABSENT)
        return [BuildAvailability(build.build_id, absent, absent) for build in request.builds]

    def find_release(self, request: ReleaseRequest) -> ReleaseAnswer:
        """Fetches the named release of a file from a repository, or lists those on offer."""
        from symserver.wire.inventory.offers import ReleaseAnswer

        return ReleaseAnswer()

    def check_builds(self, request: CheckRequest) -> list[BuildFindings]:
        """What each build says about each probe, in the order of the request's build-ids.

        A build that is missing or damaged, or a server too old for the question, is no error:
        the findings are then all None, and a hint says why.
        """
        return request.unchecked(_CANNOT_CHECK)

    def find_biases(self, request: BiasRequest) -> list[BiasSearch]:
        """For each build, the load biases at which the most addresses follow calls, or a hint."""
        return request.unsearched(_CANNOT_CHECK)

    def frame_layouts(self, request: LayoutRequest) -> list[BuildLayouts]:
        """For each build, where the variables at its addresses are, and how their types lie.

        A build that is missing or damaged, or a server too old for the question, is no error:
        the answer then has a reason and a hint.
        """
        return request.unanswered("unknown_build", "There is no store or server to ask.")
