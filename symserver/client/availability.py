"""Asks a server where builds are to be had, or to fetch them, whichever kind of server it is."""

from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from indexer.elf.content_id import is_content_id
from symserver.client.http import ForbiddenError, Server
from symserver.wire.errors import RequestError, ServerError
from symserver.wire.inventory.fetching import (
    MOST_FETCHED_BUILDS,
    BuildAvailability,
    FetchRequest,
    FetchResponse,
    FileAvailability,
    FileState,
)
from symserver.wire.inventory.holdings import Holdings
from symserver.wire.provider import decode_answer

_ROLES = ("debuginfo", "executable")
_TOO_OLD = "the server is of a release that does not say what its upstreams have"
_MAY_NOT_READ = "without the scope read, the server does not say what it could fetch"


def fetch_builds(server: Server, request: FetchRequest) -> list[BuildAvailability]:
    """A file that is absent has a `reason` if the server might be able to fetch it all the same.
    Where the server is probed with downloads, the answers have no holdings."""
    ids = [build.build_id for build in request.builds]
    if server.is_plain_debuginfod:
        return [_probe(server, build_id) for build_id in ids]
    found: list[BuildAvailability] = []
    for first in range(0, len(ids), MOST_FETCHED_BUILDS):
        part = replace(request, builds=request.builds[first : first + MOST_FETCHED_BUILDS])
        try:
            body = server.post_if_known("/fetch", msgspec.json.encode(part))
        except ForbiddenError:
            if not request.dry_run:
                raise
            # A token that may only upload is still told what is stored.
            return [_look_up(server, build_id, _MAY_NOT_READ) for build_id in ids]
        if body is None and request.dry_run:
            return [_look_up(server, build_id, _TOO_OLD) for build_id in ids]
        if body is None:  # the start of a download makes an older server ask its upstreams
            return [_probe(server, build_id) for build_id in ids]
        found += decode_answer(body, FetchResponse).builds
    if len(found) != len(ids):
        raise ServerError(f"{server.url} did not answer for each build")
    return found


def _look_up(server: Server, build_id: str, doubt: str) -> BuildAvailability:
    body = None
    try:
        body = server.get_if_stored(f"/buildid/{quote(build_id, safe='')}")
    except RequestError:
        if not is_content_id(build_id):  # which a server of the first release refuses
            raise
    holdings = None if body is None else decode_answer(body, Holdings)
    held = {role for file in holdings.files for role in file.roles} if holdings else set()
    stored = FileAvailability(FileState.STORED)
    absent = FileAvailability(FileState.ABSENT, reason=doubt)
    debuginfo, executable = (stored if role in held else absent for role in _ROLES)
    return BuildAvailability(build_id, debuginfo, executable, holdings)


def _probe(server: Server, build_id: str) -> BuildAvailability:
    debuginfo, executable = (_probe_file(server, build_id, role) for role in _ROLES)
    return BuildAvailability(build_id, debuginfo, executable)


def _probe_file(server: Server, build_id: str, role: str) -> FileAvailability:
    if "/" in build_id or is_content_id(build_id):  # such ids are unknown to debuginfod
        return FileAvailability(FileState.ABSENT)
    # Not every server knows HEAD, so this is a GET whose body is left unread.
    route = f"/buildid/{build_id}/{role}"
    with server.request("GET", route, None, {"Range": "bytes=0-0"}) as response:
        if response.status not in (200, 206, 404):
            raise ServerError(f"{server.url} answered {route} with status {response.status}")
        return FileAvailability(FileState.ABSENT if response.status == 404 else FileState.STORED)
