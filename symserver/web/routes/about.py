"""Routes about the server and what it holds."""

import asyncio
from importlib.metadata import version

import msgspec
from aiohttp import web

from indexer.base.errors import UnavailableError
from indexer.store.catalog import quarantine
from symserver.artifacts import overview
from symserver.symbolize import questions
from symserver.web.context import SERVICE, build_id_of
from symserver.web.http.admission import admitted
from symserver.web.http.errors import json_response
from symserver.web.metrics.activity import ACTIVITY
from symserver.web.metrics.figures import FIGURES
from symserver.wire.errors import RequestError, not_stored
from symserver.wire.search import LONGEST_QUERY
from symserver.wire.status import Status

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
        totals, failed = await figures.refresh(catalog), await overview.failed_files(catalog)
        cache = await asyncio.to_thread(service.store.storage.derived.health)
        answer = Status(
            version=version("symserver"),
            **msgspec.structs.asdict(totals),
            cache_size=cache.size,
            cache_budget=cache.budget,
            cache_problem=cache.problem,
            last_scan=figures.last_scan,
            is_scanning=request.app[ACTIVITY].is_scanning,
            failed=failed[:_MOST_FAILURES],
            failed_count=len(failed),
            set_aside=await quarantine.list_all(catalog.database),
            wanted=await overview.most_wanted(catalog, misses),
            wanted_since=misses.since,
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
        return json_response(await overview.search(request.app[SERVICE].store.catalog, query))


@routes.get("/buildid/{id}")
async def holdings(request: web.Request) -> web.Response:
    build_id = build_id_of(request)
    if (answer := await questions.holdings(request.app[SERVICE], build_id)) is None:
        raise not_stored(build_id)
    return json_response(answer)
