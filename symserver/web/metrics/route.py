"""`GET /metrics`, for Prometheus and for scripts that were written against elfutils."""

import asyncio
import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate

from aiohttp import web
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from indexer.base.errors import StoreError
from indexer.store.cache.health import CACHE_CAUSES, CacheHealth
from symserver.artifacts.repositories.offered_overview import describe_repository
from symserver.symbolize.builds import Counts
from symserver.web.context import SERVICE
from symserver.web.metrics.activity import ACTIVITY, BUCKET_SECONDS, Activity
from symserver.web.metrics.elfutils import elfutils_families
from symserver.web.metrics.figures import FIGURES, StoreFigures
from symserver.web.metrics.processes import PROCESS_TOTALS
from symserver.web.routes.otlp import OTLP_RELAY, OtlpRelay
from symserver.wire.inventory.status import RepositoryStatus

routes = web.RouteTableDef()

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _MetricsSnapshot(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    service, activity, figures = request.app[SERVICE], request.app[ACTIVITY], request.app[FIGURES]
    processes = request.app[PROCESS_TOTALS]
    await processes.collect()
    cache = await asyncio.to_thread(service.store.storage.derived.health)
    was_scanning = activity.is_scanning
    with contextlib.suppress(StoreError):  # in an outage, the other series are still needed
        await figures.refresh(service.store.catalog)
        # If a scan has ended meanwhile, the totals that go with its end must have its last write.
        if was_scanning and not activity.is_scanning:
            await figures.refresh(service.store.catalog)
    ours = [
        *_requests(activity),
        *_lookups(service.engine.counts, processes.incomplete_answers()),
        *_otlp(request.app.get(OTLP_RELAY)),
        *_store(activity, figures),
        *_cache(cache),
        *_repositories(list(map(describe_repository, await service.offered.records()))),
        *processes.families(),
    ]
    theirs = elfutils_families(activity, figures.totals, service.store.directory)
    # Scripts take the last word of `grep ready`, so no comment may repeat one of elfutils' names.
    text = re.sub(r"(?m)^#.*\n", "", _expose(theirs)) + _expose(ours)
    return web.Response(body=text.encode(), headers={"Content-Type": _CONTENT_TYPE})


def _expose(families: Iterable[Metric]) -> str:
    """Writes whole numbers as integers, since a shell cannot compare `1.0` or `1e+06`."""
    text = generate_latest(_MetricsSnapshot(families)).decode()
    return re.sub(r"(?m)(?<= )[0-9.]+(e\+[0-9]+)?$", _shorten, text)


def _shorten(found: re.Match[str]) -> str:
    value = float(found[0])
    return str(int(value) if value.is_integer() else value)


def _counter(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"symserver_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _requests(activity: Activity) -> Iterator[Metric]:
    labels = ["route", "code"]
    counts = CounterMetricFamily("symserver_requests", "Requests answered", labels=labels)
    sizes = CounterMetricFamily("symserver_response_bytes", "Bytes of bodies", labels=labels)
    times = HistogramMetricFamily(
        "symserver_request_duration_seconds", "Time until the last byte", labels=["route"]
    )
    by_route = defaultdict(list)
    for (route, status), responses in activity.responses.items():
        counts.add_metric([route, str(status)], sum(responses.buckets))
        sizes.add_metric([route, str(status)], responses.size)
        by_route[route].append(responses)
    bounds = [*map(str, BUCKET_SECONDS), "+Inf"]
    for route, group in by_route.items():
        running = accumulate(map(sum, zip(*(each.buckets for each in group), strict=True)))
        seconds = sum(each.seconds for each in group)
        times.add_metric([route], list(zip(bounds, running, strict=True)), seconds)
    yield from (counts, sizes, times)


def _lookups(counts: Counts, incomplete: Mapping[str, int]) -> Iterator[Metric]:
    yield CounterMetricFamily("symserver_addresses", "Addresses asked for", counts.addresses)
    yield _counter("unresolved_addresses", "Empty or incomplete answers", "reason", incomplete)
    hits = {"memory": counts.units_in_memory, "disk": counts.units_on_disk}
    yield _counter("cache_hits", "Units that needed no decoding", "cache", hits)
    yield CounterMetricFamily("symserver_units_decoded", "Units decoded", counts.units_decoded)


def _otlp(relay: OtlpRelay | None) -> Iterator[Metric]:
    if relay is not None:
        left = dict(relay.namer.outcomes)
        yield CounterMetricFamily("symserver_otlp_locations_named", "Named", left.pop("named"))
        yield _counter("otlp_locations_left", "Passed on as they came", "reason", left)


def _cache(cache: CacheHealth) -> Iterator[Metric]:
    yield GaugeMetricFamily("symserver_cache_bytes", "The size of the cache", cache.size)
    yield GaugeMetricFamily("symserver_cache_budget_bytes", "The most it may hold", cache.budget)
    problems = GaugeMetricFamily("symserver_cache_problem", "Why it falls short", labels=["cause"])
    for cause in CACHE_CAUSES:
        problems.add_metric([cause], cache.problem is not None and cache.problem.cause == cause)
    yield problems


def _repositories(statuses: list[RepositoryStatus]) -> Iterator[Metric]:
    gauges: list[tuple[str, str, Callable[[RepositoryStatus], int]]] = [
        ("failing", "1 if its last refresh failed", lambda each: each.error is not None),
        (
            "last_good_refresh_timestamp_seconds",
            "When a refresh last succeeded",
            lambda each: each.refreshed_at or 0,
        ),
        ("packages", "Packages that it offers", lambda each: each.packages),
        ("build_ids", "Build-ids that its index lists", lambda each: each.build_ids),
    ]
    for name, meaning, value in gauges if statuses else ():
        family = GaugeMetricFamily(f"symserver_repository_{name}", meaning, labels=["repository"])
        for status in statuses:
            family.add_metric([status.name], value(status))
        yield family


def _store(activity: Activity, figures: StoreFigures) -> Iterator[Metric]:
    yield _counter("scans", "Scans by this server", "outcome", activity.scans)
    gauges: list[tuple[str, str, float]] = []
    if scan := figures.last_scan:
        gauges += [
            ("last_good_scan_timestamp_seconds", "When a scan last finished", scan.finished_at),
            ("last_scan_duration_seconds", "How long it took", scan.seconds),
            ("last_scan_failed_inputs", "Inputs that it could not use", scan.failed),
        ]
    if totals := figures.totals:
        gauges += [
            ("store_builds", "Builds held", totals.builds),
            ("store_files", "ELF files held", totals.files),
            ("store_bytes", "Their size on disk", totals.stored_size),
        ]
    for name, meaning, value in gauges:
        yield GaugeMetricFamily(f"symserver_{name}", meaning, value)
