"""Routes about the server and what it holds."""

import asyncio
import time
from importlib.metadata import version

from aiohttp import web
from msgspec.structs import asdict, replace

from indexer.base.errors import UnavailableError
from symserver.artifacts import overview
from symserver.artifacts.repositories.offered_overview import offers_of_build
from symserver.symbolize import questions
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.admission import admitted
from symserver.web.http.errors import json_response
from symserver.web.metrics.activity import ACTIVITY
from symserver.web.metrics.figures import FIGURES
from symserver.web.metrics.processes import PROCESS_TOTALS
from symserver.wire.errors import ErrorDetail, RequestError, not_stored
from symserver.wire.inventory.offers import NotStoredBody
from symserver.wire.inventory.search import LONGEST_QUERY
from symserver.wire.inventory.status import Status

routes = web.RouteTableDef()

_MOST_FAILURES = 100


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    store = request.app[SERVICE].store
    await store.catalog.last_scan()  # any query will do to show that the catalog answers
    if store.storage.blobs.is_remote and not await asyncio.to_thread(store.storage.blobs.read_mark):
        raise UnavailableError(f"bucket {store.backends.blobs} no longer holds the store")
    return web.Response(text="ok\n")


@routes.get("/livez")
async def liveness(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/status")
async def status(request: web.Request) -> web.Response:
    service, figures = request.app[SERVICE], request.app[FIGURES]
    catalog, misses = service.store.catalog, service.finder.misses
    with admitted(request):
        await request.app[PROCESS_TOTALS].collect()
        totals, repositories = await figures.refresh(catalog), await service.offered.records()
        whole = await overview.store_status(service.store, totals, repositories)
        answer = Status(
            **asdict(replace(whole, failed=whole.failed[:_MOST_FAILURES])),
            version=version("symserver"),
            is_scanning=request.app[ACTIVITY].is_scanning,
            failed_count=len(whole.failed),
            wanted=await overview.most_wanted(catalog, misses),
            wanted_since=misses.since,
            now=int(time.time()),
            refresh_interval=service.options.mirroring.refresh_interval,
        )
    return json_response(answer)


@routes.get("/search")
async def search(request: web.Request) -> web.Response:
    query = request.query.get("q", "")
    if not 0 < len(query) <= LONGEST_QUERY:
        raise RequestError(
            "q: give the start of a build-id, file name or package,"
            f" in at most {LONGEST_QUERY} characters"
        )
    with admitted(request):
        return json_response(await questions.search(request.app[SERVICE], query))


@routes.get("/buildid/{id}")
async def holdings(request: web.Request) -> web.Response:
    service, build_id = request.app[SERVICE], build_id_of(request)
    held = await questions.holdings(service, build_id)
    offers = await offers_of_build(service.offered, build_id, may_wait=held is None)
    if held is not None:
        return json_response(replace(held, offered=offers))
    if not offers:
        raise service.offered.failure() or not_stored(build_id)
    # This stays a 404, because clients take any other answer to mean that the build is stored.
    first = offers[0]
    message = (
        f"{not_stored(build_id)} yet: a download or a lookup will fetch {first.package}"
        f" {first.version} from {first.repository}"
    )
    return json_response(NotStoredBody(ErrorDetail("missing", message), offers), 404)
