"""Takes files in over HTTP, and tells uploaders which ones are still wanted."""

import logging

from aiohttp import web

from indexer.base.errors import LimitError, MalformedError
from indexer.base.text import printable
from indexer.elf.content_id import is_content_id
from indexer.ingest.collector import Ingested
from indexer.ingest.layers import stored_layers
from indexer.ingest.pipeline import receive
from indexer.inputs.protocol import UnreadableError
from indexer.inputs.spooled import SpooledFile
from indexer.store.catalog.origins import OriginKind
from indexer.store.catalog.uploads import damage_mark, missing_digests
from symserver.summaries import describe_conflict
from symserver.web.context import OPTIONS, SERVICE
from symserver.web.http.admission import admitted
from symserver.web.http.errors import error_response, json_response
from symserver.web.http.request_bodies import admitted_question, continue_later, spooled_body
from symserver.wire.errors import RequestError
from symserver.wire.inventory.uploads import LONGEST_NAME, Missing, MissingQuery, Uploaded

routes = web.RouteTableDef()

_NOTHING_FOUND = (
    "holds no program or library, and no other ELF file with a build-id;"
    " name a copy of /proc/kallsyms BUILD-ID.kallsyms"
)

log = logging.getLogger(__name__)


@routes.post("/uploads/missing", expect_handler=continue_later)
async def missing(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    async with admitted_question(request, MissingQuery) as query:
        digests = await missing_digests(service.store.catalog.database, query.sha256)
        layers = await _layers_held(request, query.layers) if query.layers else []
    return json_response(Missing(digests, request.app[OPTIONS].max_upload_size, layers))


async def _layers_held(request: web.Request, digests: list[str]) -> list[str]:
    service = request.app[SERVICE]
    storage, mark = service.store.storage, await damage_mark(service.store.catalog.database)
    return await service.background.run(
        stored_layers,
        *(storage, service.options.scan, mark, digests),
        timeout=storage.limits.index_timeout,
        setting="index_timeout",
    )


@routes.put(r"/upload/{name:[\s\S]*}", expect_handler=continue_later)
async def upload(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    try:
        received = await _take_in(request, name)
    except LimitError as error:
        return error_response(413, "too_large", str(error))
    except (MalformedError, UnreadableError) as error:  # an image may lack a layer
        return _refuse("malformed", f"{name}: {error}")
    left_out = received.visit.error if received.visit else None
    if not received.files and not received.offers:
        if left_out:
            return _refuse("malformed", f"{name}: {left_out}")
        if received.unopened:
            return _refuse("no_build_id", f"{name} is or holds a container: {received.unopened[0]}")
        return _refuse("no_build_id", f"{name} {_NOTHING_FOUND}")
    # An AppImage is an ELF file too, but the program that the user means is in its payload.
    if received.unopened and any(not file.origin.members for file in received.files):
        left_out = str(received.unopened[0])
        log.warning("%s: %s", name, left_out)
    ids = sorted({file.facts.build_id for file in received.files if file.facts.build_id})
    build_ids = [each for each in ids if not is_content_id(each)]
    content_ids = list(filter(is_content_id, ids))
    conflicts = await request.app[SERVICE].store.catalog.conflicts(ids)
    files, added, sources = len(received.files), len(received.new), len(received.offers)
    log.info("received %s: files %d, new %d, sources %d", name, files, added, sources)
    for build_id in conflicts:
        log.warning("%s", describe_conflict(build_id))
    return json_response(
        Uploaded(build_ids, files, added, sources, conflicts, left_out, content_ids)
    )


def _refuse(code: str, message: str) -> web.Response:
    log.warning("refused an upload: %s", message)
    return error_response(422, code, message)


async def _take_in(request: web.Request, name: str) -> Ingested:
    service = request.app[SERVICE]
    _check_name(name)
    # The request is admitted before its body is read, because refusing it afterwards could waste an
    # upload of gigabytes.
    with admitted(request):
        async with spooled_body(request) as path:
            file = SpooledFile(path, OriginKind.UPLOAD, name)
            return await receive(service.store, service.background, file, service.options.scan)


def _check_name(name: str) -> None:
    """NAME is only ever a label: no file is made or opened by it."""
    if not 0 < len(name) <= LONGEST_NAME or "/" in name or printable(name) != name:
        raise RequestError(
            f"NAME must be a file's name: 1 to {LONGEST_NAME} printable characters, without a /"
        )
