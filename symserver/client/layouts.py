"""Asks a server for layouts, in as many requests as its limit calls for."""

import msgspec

from indexer.dwarf.variables.layouts import BuildLayouts
from symserver.client.answers import ACCEPT_ZSTD, decompressed
from symserver.client.http import NotSymserverError, Server, UnknownRouteError
from symserver.wire.crashes.layouts import MOST_ITEMS, LayoutRequest, LayoutResponse
from symserver.wire.errors import ServerError
from symserver.wire.provider import decode_answer

_TOO_OLD = "The server is of a release that cannot say how to read variables. Upgrade it."


def frame_layouts(server: Server, request: LayoutRequest) -> list[BuildLayouts]:
    if request.size <= MOST_ITEMS:
        return _post(server, request)
    return [
        query.join([_post(server, LayoutRequest([part]))[0] for part in query.parts(MOST_ITEMS)])
        for query in request.builds
    ]


def _post(server: Server, request: LayoutRequest) -> list[BuildLayouts]:
    try:
        answer = server.exchange("POST", "/layouts", msgspec.json.encode(request), ACCEPT_ZSTD)
    except (NotSymserverError, UnknownRouteError):
        return request.unanswered("old_server", _TOO_OLD)
    body = decompressed(server.url, *answer, "answer")
    builds = decode_answer(body, LayoutResponse).builds
    if [len(each.addresses) for each in builds] != [len(each.addresses) for each in request.builds]:
        raise ServerError(f"{server.url} did not answer for each build and each address")
    return builds
