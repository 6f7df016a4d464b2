"""What servers or a store hold for a build, found out without downloading it."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from indexer.base.errors import Error
from symserver.client.http import NotSymserverError, Server
from symserver.wire.errors import RequestError, ServerError
from symserver.wire.holdings import Holdings
from symserver.wire.provider import SymbolProvider, decode_answer


class Availability(NamedTuple):
    parts: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()  # the kinds of the companions that are not held
    conflict: bool = False

    @property
    def has_lines(self) -> bool:
        return "dwarf" in self.parts or "debuginfo" in self.parts


class StoresToAsk:
    def __init__(self, holders: Sequence[Server | SymbolProvider]) -> None:
        self._holders = list(holders)
        self._is_plain: dict[str, bool] = {}
        self.failures: list[str] = []

    def find(self, build_id: str) -> Availability | None:
        """None if that cannot be known. As in a lookup, the first that has the build answers."""
        for holder in list(self._holders):
            try:
                if held := self._ask(holder, build_id):
                    return held
            except Error as error:
                self.failures.append(str(error))
                self._holders.remove(holder)  # each further module would wait for it again
        return Availability() if self._holders and not self.failures else None

    def _ask(self, holder: Server | SymbolProvider, build_id: str) -> Availability | None:
        if isinstance(holder, SymbolProvider):
            return _summarize(holder.holdings(build_id))
        if self._is_plain_debuginfod(holder):
            parts = tuple(p for p in ("debuginfo", "executable") if _serves(holder, build_id, p))
            return Availability(parts) if parts else None
        body = holder.get_if_stored(f"/buildid/{quote(build_id, safe='')}")
        return None if body is None else _summarize(decode_answer(body, Holdings))

    def _is_plain_debuginfod(self, server: Server) -> bool:
        if server.url not in self._is_plain:
            self._is_plain[server.url] = False
            try:
                server.fetch("POST", "/symbolize")  # with a body, elfutils may just hang up
            except NotSymserverError:
                self._is_plain[server.url] = True
            except RequestError:
                pass  # a symserver's own refusal of the empty body
        return self._is_plain[server.url]


def _serves(server: Server, build_id: str, part: str) -> bool:
    if "/" in build_id:  # Go's own ids are unknown to debuginfod
        return False
    # Not every server knows HEAD. The body is left unread.
    route = f"/buildid/{build_id}/{part}"
    with server.request("GET", route, None, {"Range": "bytes=0-0"}) as response:
        if response.status not in (200, 206, 404):
            raise ServerError(f"{server.url} answered {route} with status {response.status}")
        return response.status != 404


def _summarize(held: Holdings | None) -> Availability | None:
    if held is None:
        return None
    has = {"dwarf": held.has_dwarf, "symbols": held.has_symbols, "executable": held.has_executable}
    lacks = tuple(companion.kind for companion in held.companions if not companion.held)
    return Availability(tuple(part for part in has if has[part]), lacks, held.conflict)
