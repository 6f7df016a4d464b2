"""The symbolizer that asks several others in turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar

import msgspec

from indexer.base.errors import Error, MalformedError, UpstreamError
from symserver.wire.errors import ServerError
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Request
from symserver.wire.response import ModuleResult

# The types of the other questions load where they are used, since a lookup needs none of them.
if TYPE_CHECKING:
    from indexer.dwarf.variables.layouts import BuildLayouts
    from indexer.tables.loaded_model import LoadedBlocks
    from indexer.tables.probes.model import BiasSearch, BuildFindings
    from symserver.wire.crashes.blocks import BlocksRequest
    from symserver.wire.crashes.layouts import LayoutRequest
    from symserver.wire.crashes.probes import BiasRequest, CheckRequest
    from symserver.wire.crashes.segments import LinkedSegment
    from symserver.wire.inventory.fetching import BuildAvailability, FetchRequest, FileAvailability
    from symserver.wire.inventory.holdings import Holdings
    from symserver.wire.inventory.named_builds import NamedBuild
    from symserver.wire.inventory.offers import ReleaseAnswer, ReleaseRequest

Answer = TypeVar("Answer")


class ChainedSymbolizer(SymbolProvider):
    """Asks each in turn for the modules that those before it did not find."""

    def __init__(self, symbolizers: Sequence[SymbolProvider]) -> None:
        self._symbolizers = symbolizers

    def answer(self, request: Request) -> list[ModuleResult]:
        answers: dict[int, ModuleResult] = {}
        wanted = list(range(len(request.modules)))
        failure = None
        for symbolizer in self._symbolizers:
            if not wanted:
                break
            rest = msgspec.structs.replace(request, modules=[request.modules[i] for i in wanted])
            try:
                for index, answer in zip(wanted, symbolizer.answer(rest), strict=False):
                    if index not in answers or _is_better(answer, answers[index]):
                        answers[index] = answer
            except ServerError as error:
                failure = failure or error
                continue
            wanted = [index for index in wanted if not _is_final(answers[index])]
        if failure and any(i not in answers or answers[i].status != "found" for i in wanted):
            raise failure  # the server that failed may have the build, so "missing" could be wrong
        return [answers[index] for index in sorted(answers)]

    def code_segments(self, build_id: str) -> list[LinkedSegment]:
        return self._first(lambda each: each.code_segments(build_id) or None, bool) or []

    def cfi(self, build_id: str) -> bytes | None:
        return self._first(lambda each: each.cfi(build_id), _can_unwind)

    def loaded_blocks(self, request: BlocksRequest) -> LoadedBlocks | None:
        return self._first(lambda each: each.loaded_blocks(request), attrgetter("has_executable"))

    def holdings(self, build_id: str) -> Holdings | None:
        return self._first(lambda each: each.holdings(build_id), bool)

    def builds_named(self, path: str) -> list[NamedBuild]:
        """Joins the lists of all, since each server may hold other releases."""
        builds: dict[str, NamedBuild] = {}
        failure = None
        for symbolizer in self._symbolizers:
            try:
                builds = {each.build_id: each for each in symbolizer.builds_named(path)} | builds
            except (ServerError, UpstreamError) as error:
                failure = failure or error
        if failure is not None and not builds:
            raise failure
        return sorted(builds.values(), key=lambda build: -(build.mtime or 0))

    def ids_starting(self, start: str) -> list[str]:
        found: set[str] = set()
        failure = None
        for symbolizer in self._symbolizers:
            try:
                found.update(symbolizer.ids_starting(start))
            except (ServerError, UpstreamError) as error:
                failure = failure or error
        if failure is not None and not found:
            raise failure
        return sorted(found)

    def find_release(self, request: ReleaseRequest) -> ReleaseAnswer:
        """Stops at the first that can fetch it, and otherwise joins the offers of all."""
        from symserver.wire.inventory.offers import ReleaseAnswer

        joined = ReleaseAnswer()
        for symbolizer in self._symbolizers:
            try:
                answer = symbolizer.find_release(request)
            except (ServerError, UpstreamError) as error:
                answer = ReleaseAnswer(error=str(error))
            if answer.fetched:
                return answer
            joined = ReleaseAnswer(
                None, joined.offered + answer.offered, joined.error or answer.error
            )
        return joined

    def check_builds(self, request: CheckRequest) -> list[BuildFindings]:
        """Each build is answered by the first that can check it fully, or else by the best."""
        best: dict[str, BuildFindings] = {}
        wanted = list(request.build_ids)
        for symbolizer in self._symbolizers:
            rest = msgspec.structs.replace(request, build_ids=wanted)
            try:
                answers = symbolizer.check_builds(rest) if wanted else []
            except (ServerError, UpstreamError) as error:
                answers = rest.unchecked(str(error))
            for build_id, answer in zip(wanted, answers, strict=True):
                best[build_id] = max(best.get(build_id, answer), answer, key=_thoroughness)
            wanted = [build_id for build_id in wanted if best[build_id].hint]
        return [best[each] for each in request.build_ids] if best else super().check_builds(request)

    def find_biases(self, request: BiasRequest) -> list[BiasSearch]:
        """Each build is answered by the first that can search it."""
        found = super().find_biases(request)
        for symbolizer in self._symbolizers:
            if not any(search.hint for search in found):
                break
            try:
                answers = symbolizer.find_biases(request)
            except (ServerError, UpstreamError) as error:
                answers = request.unsearched(str(error))
            pairs = zip(answers, found, strict=True)
            found = [max(pair, key=lambda s: (not s.hint, bool(s.biases))) for pair in pairs]
        return found

    def frame_layouts(self, request: LayoutRequest) -> list[BuildLayouts]:
        """Each build is answered by one alone, since type ids hold only within a revision."""
        best: dict[int, BuildLayouts] = {}
        wanted = list(range(len(request.builds)))
        for symbolizer in self._symbolizers:
            rest = msgspec.structs.replace(request, builds=[request.builds[n] for n in wanted])
            try:
                answers = symbolizer.frame_layouts(rest) if wanted else []
            except (ServerError, UpstreamError) as error:
                answers = rest.unanswered("unavailable", str(error))
            for n, answer in zip(wanted, answers, strict=True):
                best[n] = max(best.get(n, answer), answer, key=_fullness)
            wanted = [n for n in wanted if _lacks_files(best[n])]
        return list(best.values()) or super().frame_layouts(request)

    def fetch_builds(self, request: FetchRequest) -> list[BuildAvailability]:
        """Each file is answered by the first that has it, or else by the one nearest to that."""
        from symserver.wire.inventory.fetching import BuildAvailability, FileAvailability, FileState

        best: dict[str, BuildAvailability] = {}
        wanted = request.builds
        for symbolizer in self._symbolizers:
            if not wanted:
                break
            try:
                answers = symbolizer.fetch_builds(msgspec.structs.replace(request, builds=wanted))
            except (ServerError, UpstreamError) as error:
                failed = FileAvailability(FileState.FAILED, reason=str(error))
                answers = [BuildAvailability(each.build_id, failed, failed) for each in wanted]
            for asked, answer in zip(wanted, answers, strict=True):
                earlier = best.get(asked.build_id, answer)
                best[asked.build_id] = BuildAvailability(
                    answer.build_id,
                    min(earlier.debuginfo, answer.debuginfo, key=_distance),
                    min(earlier.executable, answer.executable, key=_distance),
                    earlier.holdings or answer.holdings,
                )
            wanted = [each for each in wanted if not _is_stored(best[each.build_id])]
        if not best:
            return super().fetch_builds(request)
        return [best[each.build_id] for each in request.builds]

    def _first(
        self, ask: Callable[[SymbolProvider], Answer | None], is_complete: Callable[[Answer], bool]
    ) -> Answer | None:
        """Returns the first complete answer, or else the first partial one."""
        failure: Error | None = None
        partial = None
        for symbolizer in self._symbolizers:
            try:
                answer = ask(symbolizer)
            except (ServerError, UpstreamError) as error:
                failure = failure or error
                continue
            if answer and is_complete(answer):
                return answer
            partial = partial or answer
        if failure is not None and not partial:
            raise failure
        return partial

    def close(self) -> None:
        for symbolizer in self._symbolizers:
            symbolizer.close()


def _thoroughness(answer: BuildFindings) -> tuple[bool, int]:
    outcomes = (check for finding in answer.findings for check in finding.checks)
    return answer.hint is None, sum(check is not None for check in outcomes)


def _fullness(answer: BuildLayouts) -> tuple[bool, int, bool]:
    described = sum(not frame.reason for at in answer.addresses for frame in at.frames)
    return not answer.reason, described, answer.reason != "unknown_build"


def _lacks_files(answer: BuildLayouts) -> bool:
    """Some frames without variables are no sign of that, since most builds have some assembly."""
    reasons = {frame.reason for at in answer.addresses for frame in at.frames}
    if answer.reason or reasons == {"no_variable_info"}:
        return True
    return not reasons <= {None, "no_variable_info"}


def _distance(file: FileAvailability) -> int:
    """A server that failed may have the file, so its answer counts for more than a miss."""
    from symserver.wire.inventory.fetching import FileState

    order = (FileState.STORED, FileState.OFFERED, FileState.FAILED, FileState.ABSENT)
    return order.index(file.state)


def _is_stored(build: BuildAvailability) -> bool:
    return _distance(build.debuginfo) == _distance(build.executable) == 0


def _is_final(answer: ModuleResult) -> bool:
    """A later server is still asked if this one could place no address without the executable."""
    lacks = ("needs_executable" in each.reasons and not each.frames for each in answer.results)
    return answer.status == "found" and not (answer.results and all(lacks))


def _is_better(later: ModuleResult, earlier: ModuleResult) -> bool:
    return _is_final(later) if earlier.status == "found" else later.status != "missing"


def _can_unwind(blob: bytes) -> bool:
    """A server that has only the debug file answers too, but unwinding needs the executable."""
    from indexer.tables.unwinding import call_frames

    try:
        return call_frames.decode(blob).has_executable
    except MalformedError:
        return False
