"""Deleting a build."""

import logging

from aiohttp import web

from indexer.retention.deletion import KeptError, delete_build
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.errors import error_response
from symserver.wire.build_id import catalog_key
from symserver.wire.errors import not_stored

routes = web.RouteTableDef()

log = logging.getLogger(__name__)


@routes.delete("/buildid/{id}")
async def delete(request: web.Request) -> web.Response:
    build_id = build_id_of(request)
    try:
        was_stored = await delete_build(request.app[SERVICE].store, catalog_key(build_id))
    except KeptError as error:
        return error_response(409, "kept", str(error))
    if not was_stored:
        raise not_stored(build_id)
    log.info("deleted build %s on request", build_id)
    return web.Response(status=204)
