"""A store in PostgreSQL and S3: what a new node fetches, warm lookups beside the embedded store's,
and what a build costs. Both servers run on this machine, so no time here includes a network."""

import contextlib
import shutil
import statistics
import time
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.binaries import Binary, inflated_size
from benchmarks.client import debuginfo_path, request
from benchmarks.errors import require
from benchmarks.processes import wait_until
from benchmarks.product import Store
from benchmarks.report import Row, Table, duration, ratio, share, size, verdict
from benchmarks.speed.inputs import SmallBuilds
from benchmarks.speed.latency import stacks, warm_builds
from benchmarks.speed.lookups import STACK_DEPTH, check_answers
from tests.support.backends import NO_MINIO, Minio, Postgres, running
from tests.support.meter import Meter, metered

_LARGEST_SHARE, _LARGEST_COMPRESSED_SHARE = 0.05, 0.15
_MOST_SLOWDOWN = 1.1


class _Cluster:
    def __init__(self, bench: Bench, postgres: Postgres, minio: Minio, meter: Meter) -> None:
        self._bench, self._postgres, self._minio, self.meter = bench, postgres, minio, meter
        self.catalog, self._blobs = postgres.new_catalog(), minio.new_blobs()

    def new_node(self, is_metered: bool = True) -> Store:
        env = self._minio.env | {"SYMSERVER_CATALOG": self.catalog, "SYMSERVER_BLOBS": self._blobs}
        env |= {"AWS_ENDPOINT_URL": self.meter.url} if is_metered else {}
        return Store(self._bench.new_directory(), env)

    def catalog_size(self) -> int:
        """Without the leases, which last for a day."""
        self._postgres.sql(self.catalog, "VACUUM")
        tables = "FROM pg_stat_user_tables WHERE relname <> 'leases'"
        query = f"SELECT sum(pg_total_relation_size(relid)) {tables}"
        return int(self._postgres.sql(self.catalog, query)[0])


def cluster(bench: Bench) -> Iterator[Table]:
    require(shutil.which("minio"), NO_MINIO)
    with running(Postgres) as postgres, running(Minio) as minio, metered(minio.port) as meter:
        for binary in bench.large_binaries():
            yield _cold(bench, _Cluster(bench, postgres, minio, meter), binary)
        for part in (_warm, _spreading, _costs):
            yield part(bench, _Cluster(bench, postgres, minio, meter))


def _cold(bench: Bench, shared: _Cluster, binary: Binary) -> Table:
    chance = bench.chance("cold node")
    is_compressed = inflated_size(binary.debug_file) > binary.debug_file.stat().st_size
    target = _LARGEST_COMPRESSED_SHARE if is_compressed else _LARGEST_SHARE
    rows: list[Row] = []
    for is_prepared in (False, True):
        indexer = shared.new_node(is_metered=False)
        indexer.index(binary.debug_file, prepare=is_prepared)
        blob_size = indexer.status()["stored_size"]
        for count in (1, STACK_DEPTH):
            fetched, requests, seconds, asked, results = [], [], [], [], []
            for _ in range(2 * bench.runs):
                addresses = binary.addresses(count, chance)
                with shared.new_node().serving() as server:
                    shared.meter.reset()
                    cost, module = server.symbolize(binary.build_id, addresses)
                    fetched.append(sum(shared.meter.received))
                    requests.append(len(shared.meter.requests))
                seconds.append(cost.seconds)
                asked += addresses
                results += module["results"]
            check_answers(binary, asked, {"results": results})
            most = share(max(fetched), blob_size)
            rows.append(
                {
                    "Tables": "prepared" if is_prepared else "not prepared",
                    "Addresses": count,
                    "Fetched": size(statistics.median(fetched)),
                    "Share": share(statistics.median(fetched), blob_size),
                    "At most": most,
                    "Requests": f"{min(requests)} to {max(requests)}",
                    "Time": duration(statistics.median(seconds)),
                    f"Under {target:.0%}": verdict(most.value < target),
                }
            )
    note = "Each is the first request to a new node. All that the bucket sent counts, tables too."
    return Table(f"A cold lookup in {binary.name}, whose blob is {size(blob_size)}", rows, note)


def _warm(bench: Bench, shared: _Cluster) -> Table:
    builds, chance = warm_builds(bench), bench.chance("warm node")
    stores = {"Embedded": bench.new_store(), "Shared": shared.new_node(is_metered=False)}
    rates: dict[str, list[float]] = {name: [] for name in stores}
    with contextlib.ExitStack() as stack:
        servers = {}
        for name, store in stores.items():
            store.index(*(build.debug_file for build in builds), prepare=True)
            servers[name] = stack.enter_context(store.serving())
            for build in builds:
                servers[name].symbolize(build.build_id, build.addresses(200, chance))
        for _ in range(bench.runs):
            load = stacks(bench, builds, chance)
            for name, server in servers.items():
                outcome = load.run(server.port, 1 if bench.quick else 5)
                rates[name].append(outcome.requests / outcome.seconds)
    embedded, ours = (statistics.median(each) for each in rates.values())
    slowdown = ratio(embedded, ours)
    row: Row = {"Embedded": round(embedded), "Shared": round(ours), "Time, as a ratio": slowdown}
    row["Within 10%"] = verdict(slowdown.value <= _MOST_SLOWDOWN)
    return Table(f"Warm stacks of {STACK_DEPTH} frames a second", [row], "The two take turns.")


def _spreading(bench: Bench, shared: _Cluster) -> Table:
    builds, first, delays = SmallBuilds(bench), shared.new_node(), []
    token = {"Authorization": f"Bearer {first.new_token('upload')}"}
    with first.serving() as one, shared.new_node().serving() as other:
        for number in range(4 * bench.runs):
            path = debuginfo_path(builds.build_id(number))
            require(request(other.port, path).status == 404, "it is there too early")
            reply = request(one.port, "/upload/a", builds.content(number), token, "PUT")
            require(reply.status == 200, f"the upload got {reply.status}")
            uploaded = time.monotonic()
            wait_until(lambda path=path: request(other.port, path).status == 200, "the build", 10)
            delays.append(time.monotonic() - uploaded)
    row: Row = {"Median": duration(statistics.median(delays)), "Longest": duration(max(delays))}
    return Table("From an upload until a node that remembers the miss serves it", [row])


def _costs(bench: Bench, shared: _Cluster) -> Table:
    directory, count = bench.new_directory(), 500 if bench.quick else 20_000
    for at in range(0, count, 500):
        SmallBuilds(bench).write_archive(directory / f"{at}.tar.gz", range(at, at + 500))
    packages = [bench.packages.file(name) for name in bench.package_names]
    rows: list[Row] = []
    node, before = shared.new_node(), {"builds": 0, "stored_size": 0}
    node.index(bench.new_directory())
    for name, paths in {"Small builds": [directory], "Debian's packages": packages}.items():
        catalog_before = shared.catalog_size()
        shared.meter.reset()
        cost, _ = node.index(*paths)
        requests, after = len(shared.meter.requests), node.status()
        builds, before, stored = (
            after["builds"] - before["builds"],
            after,
            after["stored_size"] - before["stored_size"],
        )
        rows.append(
            {
                "Input": name,
                "Builds": builds,
                "Catalog": size((shared.catalog_size() - catalog_before) / builds),
                "Bucket": size(stored / builds),
                "Requests": ratio(requests, builds),
                "Time": duration(cost.seconds / builds),
            }
        )
    return Table("What indexing costs for each build", rows)
