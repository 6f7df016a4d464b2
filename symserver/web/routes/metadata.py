"""`GET /metadata`: which build-ids were found under which file names."""

import asyncio
import fnmatch
import re
from collections.abc import AsyncIterator, Callable
from typing import Literal, get_args
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from indexer.base.text import path_text
from indexer.store.catalog import search
from indexer.store.catalog.database import Reader
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.http.admission import admitted
from symserver.web.http.errors import json_response
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError

routes = web.RouteTableDef()

Key = Literal["file", "glob", "buildid"]
_KEYS = get_args(Key)
# Bounds the memory of one answer, also where there is no time limit.
_MOST_RESULTS = 100_000


class Match(msgspec.Struct, omit_defaults=True):
    """`type` is debuginfo or executable. With an `archive`, `file` is the path inside it."""

    type: str
    buildid: str
    file: str
    archive: str | None = None


class Matches(msgspec.Struct):
    """`complete` is false if a limit cut the search short, or an upstream failed."""

    results: list[Match]
    complete: bool


@routes.get("/metadata")
async def metadata(request: web.Request) -> web.Response:
    # File names need not be UTF-8, and aiohttp's own decoding would replace such bytes.
    raw = request.rel_url.raw_query_string
    query = dict(parse_qsl(raw, keep_blank_values=True, errors="surrogateescape"))
    key, value = query.get("key"), query.get("value")
    if key is None or key not in _KEYS:
        raise RequestError(f"key: give one of {', '.join(_KEYS)}")
    if value is None:
        raise RequestError("value: give one, as in ?key=glob&value=/usr/bin/*")
    if key == "buildid":
        value = parse_build_id(value, "value")
    service = request.app[SERVICE]
    results: list[object] = []
    try:
        with admitted(request):
            async with asyncio.timeout(request.app[OPTIONS].metadata_timeout or None):
                complete = await _search(service.store.catalog.database, key, value, results)
                theirs, are_complete = await service.upstreams.metadata(key, value)
                results += theirs
                complete &= are_complete
    except TimeoutError:
        complete = False
    return json_response({"results": results, "complete": complete})


async def _search(database: Reader, key: str, value: str, results: list[object]) -> bool:
    """Returns whether the search was complete. Matches are added to `results` as they are found, so
    that the caller has some even if time runs out."""
    pages: AsyncIterator[list[search.FoundFile]]
    matches = _glob_matcher(value) if key == "glob" else bool
    if key == "buildid":
        pages = search.of_build(database, value)
    elif key == "file":
        pages = search.named(database, value, exact=True)
    else:
        pages = search.named(database, re.split(r"[*?\[\\]", value)[0], exact=False)
    async for page in pages:
        if len(results) >= _MOST_RESULTS:
            return False
        for found in page:
            if matches(file := found.member or found.path):
                archive = path_text(found.path) if found.member else None
                results += [
                    Match(kind, found.build_id, path_text(file), archive) for kind in found.types()
                ]
    return True


def _glob_matcher(glob: str) -> Callable[[str], bool]:
    """Matches each part of a path by itself, so that no wildcard crosses a slash."""
    glob = re.sub(r"\\(.)|\[\^", _as_fnmatch, glob)
    patterns = [re.compile(fnmatch.translate(part)) for part in glob.split("/")]

    def matches(path: str) -> bool:
        parts = path.split("/")
        return len(parts) == len(patterns) and all(map(re.Pattern.match, patterns, parts))

    return matches


def _as_fnmatch(found: re.Match[str]) -> str:
    """Rewrites `\\x` and `[^`, which shell patterns have and Python's fnmatch does not."""
    if found[1] is None:
        return "[!"
    return f"[{found[1]}]" if found[1] in "*?[" else found[1]
