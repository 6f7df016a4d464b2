"""The symbolizer that asks a server."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

import msgspec

from indexer.base.limits import Limits
from symserver.client.answers import ACCEPT_ZSTD, read_modules, read_slice
from symserver.client.cache import PlainMarker
from symserver.client.http import NoAnswerError, NotSymserverError, Server, log_notice
from symserver.settings import Federation, Upstream
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import ServerError
from symserver.wire.provider import SymbolProvider, decode_answer, segments_in
from symserver.wire.request import Module, Request
from symserver.wire.response import DETAILED_COMPACT, ModuleResult

# The types of the other questions load where they are used, since a lookup needs none of them.
if TYPE_CHECKING:
    from indexer.dwarf.variables.layouts import BuildLayouts
    from indexer.tables.loaded_model import LoadedBlocks
    from indexer.tables.probes.model import BiasSearch, BuildFindings
    from symserver.client.fetching import FetchingSymbolizer
    from symserver.wire.crashes.blocks import BlocksRequest
    from symserver.wire.crashes.layouts import LayoutRequest
    from symserver.wire.crashes.probes import BiasRequest, CheckRequest
    from symserver.wire.crashes.segments import LinkedSegment
    from symserver.wire.exports import Slice
    from symserver.wire.inventory.fetching import BuildAvailability, FetchRequest
    from symserver.wire.inventory.holdings import Holdings
    from symserver.wire.inventory.named_builds import NamedBuild
    from symserver.wire.inventory.offers import ReleaseAnswer, ReleaseRequest

Answer = TypeVar("Answer")

# The form is chosen by a header because an older server ignores that, but refuses an unknown field.
_ACCEPT = {"Accept": f"{DETAILED_COMPACT}, application/json"}
# A server that has just given a file is taken for a plain debuginfod for this long.
_SECONDS_BETWEEN_CHECKS = 30


class FetchOptions(msgspec.Struct, frozen=True):
    """How to fetch and keep files if the server turns out to be a plain debuginfod."""

    federation: Federation
    limits: Limits = Limits()
    store_size: int = 0  # 0 chooses the default size


class RemoteSymbolizer(SymbolProvider):
    """Asks a symserver. From a plain debuginfod server it fetches the files, and resolves here."""

    def __init__(
        self,
        url: str,
        timeout: float,
        headers: Mapping[str, str] | None = None,
        fetching: FetchOptions | None = None,
        on_notice: Callable[[str], None] = log_notice,
    ) -> None:
        self._server = Server(url, timeout, headers, on_notice)
        self._fetching = fetching or FetchOptions(Federation(upstream_timeout=timeout))
        self._local: FetchingSymbolizer | None = None
        self._opening = threading.Lock()
        self._marker = PlainMarker(self._server.url)
        self._is_symserver = False
        self._plain_until = 0.0

    def slice(self, module: Module) -> Slice:
        def from_server() -> Slice:
            path = f"/buildid/{_escape(parse_build_id(module.build_id, 'build_id'))}/units"
            answer = self._server.exchange("POST", path, msgspec.json.encode(module), ACCEPT_ZSTD)
            return read_slice(self._server.url, *answer)

        return self._ask(from_server, lambda local: local.slice(module))

    def answer(self, request: Request) -> list[ModuleResult]:
        return self._ask(
            lambda: self._post(request),
            lambda local: local.answer(request),
            lambda modules: any(module.status == "found" for module in modules),
        )

    def code_segments(self, build_id: str) -> list[LinkedSegment]:
        # An older server ignores the query, and sends the unwind tables as well.
        path = f"/buildid/{_escape(build_id)}/cfi?segments_only=true"
        found = self._ask(
            lambda: segments_in(lambda: self._checked_server().get_if_stored(path)) or None,
            lambda local: local.code_segments(build_id) or None,
        )
        return found or []

    def cfi(self, build_id: str) -> bytes | None:
        path = f"/buildid/{_escape(build_id)}/cfi"
        return self._ask(
            lambda: self._checked_server().get_if_stored(path), lambda local: local.cfi(build_id)
        )

    def loaded_blocks(self, request: BlocksRequest) -> LoadedBlocks | None:
        from symserver.wire.crashes.blocks import BlocksResponse

        def from_server() -> LoadedBlocks | None:
            asked = msgspec.json.encode(request)
            body = self._checked_server().post_if_known("/builds/blocks", asked)
            return None if body is None else decode_answer(body, BlocksResponse).found

        return self._ask(from_server, lambda local: local.loaded_blocks(request))

    def holdings(self, build_id: str) -> Holdings | None:
        from symserver.wire.inventory.holdings import Holdings

        def from_server() -> Holdings | None:
            body = self._checked_server().get_if_stored(f"/buildid/{_escape(build_id)}")
            return None if body is None else decode_answer(body, Holdings)

        return self._ask(from_server, lambda local: local.holdings(build_id))

    def builds_named(self, path: str) -> list[NamedBuild]:
        from symserver.wire.inventory.named_builds import NamedBuilds

        def from_server() -> list[NamedBuild]:
            route = f"/builds?file={_escape(path)}&content_ids=true"
            body = self._checked_server().fetch("GET", route)
            return decode_answer(body, NamedBuilds).builds

        return self._ask(from_server, lambda local: local.builds_named(path))

    def ids_starting(self, start: str) -> list[str]:
        from symserver.wire.inventory.search import Found

        def from_server() -> list[str]:
            body = self._checked_server().fetch("GET", f"/search?q={_escape(start)}")
            return decode_answer(body, Found).ids_starting(start)

        return self._ask(from_server, lambda local: local.ids_starting(start), lambda _: False)

    def find_release(self, request: ReleaseRequest) -> ReleaseAnswer:
        from symserver.wire.inventory.offers import ReleaseAnswer

        def from_server() -> ReleaseAnswer:
            asked = msgspec.json.encode(request)
            body = self._checked_server().post_if_known("/builds/releases", asked)
            return ReleaseAnswer() if body is None else decode_answer(body, ReleaseAnswer)

        return self._ask(from_server, lambda _: ReleaseAnswer(), lambda _: False)

    def check_builds(self, request: CheckRequest) -> list[BuildFindings]:
        from symserver.client import checks

        return self._ask(
            lambda: checks.check_builds(self._checked_server(), request),
            lambda local: local.check_builds(request),
            lambda _: False,  # it fetches no file, so it shows nothing about the server
        )

    def find_biases(self, request: BiasRequest) -> list[BiasSearch]:
        from symserver.client import checks

        return self._ask(
            lambda: checks.find_biases(self._checked_server(), request),
            lambda local: local.find_biases(request),
            lambda searches: any(search.hint is None for search in searches),
        )

    def frame_layouts(self, request: LayoutRequest) -> list[BuildLayouts]:
        from symserver.client import layouts

        return self._ask(
            lambda: layouts.frame_layouts(self._checked_server(), request),
            lambda local: local.frame_layouts(request),
            lambda builds: any(build.revision for build in builds),
        )

    def fetch_builds(self, request: FetchRequest) -> list[BuildAvailability]:
        from symserver.client import availability

        return availability.fetch_builds(self._server, request)

    @property
    def url(self) -> str:
        """The server's URL, without any password."""
        return self._server.url

    def close(self) -> None:
        self._server.close()
        if self._local is not None:
            self._local.close()

    def _post(self, request: Request) -> list[ModuleResult]:
        asked = msgspec.json.encode(request)
        headers, body = self._server.exchange("POST", "/symbolize", asked, _ACCEPT)
        return read_modules(headers.media_type, body)

    def _checked_server(self) -> Server:
        # A plain debuginfod answers a GET of an unknown route with 503, as a busy symserver does.
        # So the first question is an empty POST, which tells the two apart.
        if not self._is_symserver:
            self._post(Request([]))
        return self._server

    def _ask(
        self,
        from_server: Callable[[], Answer],
        from_files: Callable[[FetchingSymbolizer], Answer],
        is_found: Callable[[Answer], bool] = bool,
    ) -> Answer:
        is_due = time.monotonic() >= self._plain_until
        if is_due:
            try:
                return self._from_symserver(from_server)
            except ServerError as error:
                if not self._seems_plain(error):
                    if not isinstance(error, NotSymserverError):
                        raise
                    return self._from_symserver(from_server)  # the refusal was a proxy's
        answer = from_files(self._fetcher())
        # A proxy with nothing behind it refuses every request, so only a file counts as evidence.
        if not is_found(answer):
            self._plain_until = 0.0
        elif is_due:
            self._plain_until = time.monotonic() + _SECONDS_BETWEEN_CHECKS
            self._marker.write()
        return answer

    def _from_symserver(self, ask: Callable[[], Answer]) -> Answer:
        answer = ask()
        if not self._is_symserver:
            self._is_symserver = True
            self._marker.remove()
        return answer

    def _seems_plain(self, error: ServerError) -> bool:
        if self._is_symserver:
            return False
        if isinstance(error, NotSymserverError):
            try:
                return self._server.lacks_lookups()
            except ServerError as second:
                error = second
        # If a plain server is down, the files that were fetched from it earlier can still answer.
        if (isinstance(error, NoAnswerError) or self._local) and self._marker.exists():
            return True
        # elfutils hangs up on a large body before its error can be read, so ask again without one.
        if isinstance(error.__cause__, BrokenPipeError | ConnectionResetError):
            with contextlib.suppress(ServerError):
                return self._server.lacks_lookups()
        return False

    def _fetcher(self) -> FetchingSymbolizer:
        from symserver.client.fetching import FetchingSymbolizer

        with self._opening:
            if self._local is None:
                options = self._fetching
                upstream = Upstream(self._server.url, tuple(self._server.headers.items()))
                federation = msgspec.structs.replace(options.federation, upstreams=(upstream,))
                self._local = FetchingSymbolizer(federation, options.limits, options.store_size)
            return self._local


def _escape(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")
