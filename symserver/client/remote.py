"""Symbolizers that ask servers."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

import msgspec

from indexer.base.errors import Error, MalformedError, UpstreamError
from indexer.base.limits import Limits
from symserver.client.answers import read_modules, read_slice
from symserver.client.cache import marker_of
from symserver.client.http import NoAnswerError, NotSymserverError, Server
from symserver.settings import Federation, Upstream
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import ServerError
from symserver.wire.exports import Slice
from symserver.wire.holdings import Holdings
from symserver.wire.named_builds import NamedBuild, NamedBuilds
from symserver.wire.provider import SymbolProvider, decode_answer
from symserver.wire.request import Module, Request
from symserver.wire.response import DETAILED_COMPACT, ModuleResult

if TYPE_CHECKING:
    from symserver.client.fetching import FetchingSymbolizer

Answer = TypeVar("Answer")

# The form is chosen by a header because an older server ignores that, but refuses an unknown field.
_ACCEPT = {"Accept": f"{DETAILED_COMPACT}, application/json"}


@dataclasses.dataclass(frozen=True)
class FetchOptions:
    """How to fetch and keep files if the server turns out to be a plain debuginfod."""

    federation: Federation
    limits: Limits = dataclasses.field(default_factory=Limits)
    store_size: int = 0  # 0 chooses the default size


class RemoteSymbolizer(SymbolProvider):
    """Asks a symserver. From a plain debuginfod server it fetches the files, and resolves here."""

    def __init__(
        self,
        url: str,
        timeout: float,
        headers: Mapping[str, str] | None = None,
        fetching: FetchOptions | None = None,
    ) -> None:
        self._server = Server(url, timeout, headers)
        self._fetching = fetching or FetchOptions(Federation(upstream_timeout=timeout))
        self._local: FetchingSymbolizer | None = None
        self._opening = threading.Lock()
        self._is_known = False

    def slice(self, module: Module) -> Slice:
        if (local := self._local) is None:
            try:
                path = f"/buildid/{_escape(parse_build_id(module.build_id, 'build_id'))}/units"
                asked, accept = msgspec.json.encode(module), {"Accept-Encoding": "zstd"}
                return read_slice(
                    self._server.url, *self._server.exchange("POST", path, asked, accept)
                )
            except ServerError as error:
                local = self._fall_back(error)
        return local.slice(module)

    def answer(self, request: Request) -> list[ModuleResult]:
        self._is_known = True
        if (local := self._local) is None:
            try:
                asked = msgspec.json.encode(request)
                headers, body = self._server.exchange("POST", "/symbolize", asked, _ACCEPT)
                return read_modules(headers.get_content_type(), body)
            except ServerError as error:
                local = self._fall_back(error)
        return local.answer(request)

    def cfi(self, build_id: str) -> bytes | None:
        if local := self._local_if_plain():
            return local.cfi(build_id)
        return self._server.get_if_stored(f"/buildid/{_escape(build_id)}/cfi")

    def holdings(self, build_id: str) -> Holdings | None:
        if local := self._local_if_plain():
            return local.holdings(build_id)
        body = self._server.get_if_stored(f"/buildid/{_escape(build_id)}")
        return None if body is None else decode_answer(body, Holdings)

    def builds_named(self, path: str) -> list[NamedBuild]:
        if local := self._local_if_plain():
            return local.builds_named(path)
        body = self._server.fetch("GET", f"/builds?file={_escape(path)}")
        return decode_answer(body, NamedBuilds).builds

    def _local_if_plain(self) -> "FetchingSymbolizer | None":
        # A plain debuginfod answers a GET of an unknown route with 503, as a busy symserver does.
        # So the first question is an empty POST, which tells the two apart.
        if not self._is_known:
            self.answer(Request([]))
        return self._local

    def close(self) -> None:
        self._server.close()
        if self._local is not None:
            self._local.close()

    def _fall_back(self, error: ServerError) -> "FetchingSymbolizer":
        if not self._is_plain(error):
            raise error
        from symserver.client.fetching import FetchingSymbolizer

        options = self._fetching
        upstream = Upstream(self._server.url, tuple(self._server.headers.items()))
        federation = dataclasses.replace(options.federation, upstreams=(upstream,))
        with self._opening:
            if self._local is None:
                self._local = FetchingSymbolizer(federation, options.limits, options.store_size)
            return self._local

    def _is_plain(self, error: ServerError) -> bool:
        if not isinstance(error, NoAnswerError):
            return isinstance(error, NotSymserverError)
        # If a plain server is down, the files that were fetched from it earlier can still answer.
        if os.path.exists(marker_of(self._server.url)):
            return True
        # elfutils hangs up on a large body before its error can be read, so ask again without one.
        if isinstance(error.__cause__, BrokenPipeError | ConnectionResetError):
            with contextlib.suppress(ServerError):
                return self._server.is_plain_debuginfod
        return False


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

    def cfi(self, build_id: str) -> bytes | None:
        return self._first(lambda each: each.cfi(build_id), _can_unwind)

    def holdings(self, build_id: str) -> Holdings | None:
        return self._first(lambda each: each.holdings(build_id), bool)

    def builds_named(self, path: str) -> list[NamedBuild]:
        return self._first(lambda each: each.builds_named(path), bool) or []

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


def _escape(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def _is_final(answer: ModuleResult) -> bool:
    """A later server is still asked if this one could place no address without the executable."""
    lacks = ("needs_executable" in each.reasons and not each.frames for each in answer.results)
    return answer.status == "found" and not (answer.results and all(lacks))


def _is_better(later: ModuleResult, earlier: ModuleResult) -> bool:
    return _is_final(later) if earlier.status == "found" else later.status != "missing"


def _can_unwind(blob: bytes) -> bool:
    """A server that has only the debug file answers too, but unwinding needs the executable."""
    from indexer.tables import call_frames

    try:
        return call_frames.decode(blob).has_executable
    except MalformedError:
        return False
