"""`GET /buildid/ID/source/PATH`."""

import os
from urllib.parse import unquote_to_bytes

from aiohttp import web

from indexer.tables.source_names import source_key
from symserver.artifacts.files import Artifact
from symserver.web.context import SERVICE, build_id_of
from symserver.web.routes.downloads import send

routes = web.RouteTableDef()


# The router leaves %2F as it is, and clients may write it even right after "source".
@routes.get("/buildid/{id}/source{path:(?:/|%2[fF])(?s:.*)}")
async def source(request: web.Request) -> web.StreamResponse:
    raw = request.raw_path.partition("?")[0].partition("/buildid/")[2].partition("/source")[2]

    async def find() -> Artifact | None:
        found = await request.app[SERVICE].sources.find(build_id_of(request), spellings(raw))
        return Artifact(found, 0, found.size) if found else None

    return await send(request, find)


def spellings(raw: str) -> list[str]:
    """The source names that a client may have meant by this part of a URL, the likeliest first."""
    # LLVM escapes nothing, so its "%25" is three characters of the name.
    keys = [source_key(unquote_to_bytes(os.fsencode(raw))), source_key(os.fsencode(raw))]
    # gdb puts a relative compilation directory twice before a DWARF 5 name.
    parts = keys[0].split("/")[1:]
    for count in range(1, min(len(parts) // 2, 32) + 1):
        if parts[:count] == parts[count : 2 * count]:
            keys.append("/" + "/".join(parts[count:]))
    return [key for key in dict.fromkeys(keys) if "\0" not in key] or ["/"]
