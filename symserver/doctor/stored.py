"""Finds out which parts of a build a server or store has, without downloading them."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from indexer.base.errors import Error
from symserver.client.http import Server
from symserver.wire.errors import ServerError
from symserver.wire.holdings import Holdings
from symserver.wire.provider import SymbolProvider, decode_answer


class StoredParts(NamedTuple):
    parts: tuple[str, ...] = ()
    missing_companions: tuple[str, ...] = ()  # their kinds, such as "dwz"
    conflict: bool = False

    @property
    def has_lines(self) -> bool:
        return "dwarf" in self.parts or "debuginfo" in self.parts


class StoresToAsk:
    def __init__(self, stores: Sequence[Server | SymbolProvider]) -> None:
        self._stores = list(stores)
        self.errors: list[str] = []

    def find(self, build_id: str) -> StoredParts | None:
        """As in a lookup, the first store with the build answers. None means it is not known."""
        for store in list(self._stores):
            try:
                if stored := self._ask(store, build_id):
                    return stored
            except Error as error:
                self.errors.append(str(error))
                self._stores.remove(store)  # or each further module would wait for it again
        return StoredParts() if self._stores and not self.errors else None

    def _ask(self, store: Server | SymbolProvider, build_id: str) -> StoredParts | None:
        if isinstance(store, SymbolProvider):
            return _summarize(store.holdings(build_id))
        if store.is_plain_debuginfod:
            parts = tuple(p for p in ("debuginfo", "executable") if _serves(store, build_id, p))
            return StoredParts(parts) if parts else None
        body = store.get_if_stored(f"/buildid/{quote(build_id, safe='')}")
        return None if body is None else _summarize(decode_answer(body, Holdings))


def _serves(server: Server, build_id: str, part: str) -> bool:
    if "/" in build_id:  # Go's own ids are unknown to debuginfod
        return False
    # Not every server knows HEAD, so this is a GET whose body is left unread.
    route = f"/buildid/{build_id}/{part}"
    with server.request("GET", route, None, {"Range": "bytes=0-0"}) as response:
        if response.status not in (200, 206, 404):
            raise ServerError(f"{server.url} answered {route} with status {response.status}")
        return response.status != 404


def _summarize(stored: Holdings | None) -> StoredParts | None:
    if stored is None:
        return None
    has = {
        "dwarf": stored.has_dwarf,
        "symbols": stored.has_symbols,
        "executable": stored.has_executable,
    }
    missing = tuple(companion.kind for companion in stored.companions if not companion.held)
    return StoredParts(tuple(part for part in has if has[part]), missing, stored.conflict)
