"""The answers of `GET /status` and `symserver status`. Times are Unix seconds; sizes are bytes."""

import msgspec

from indexer.store.cache.health import CacheProblem
from indexer.store.catalog.quarantine import QuarantinedBuild
from indexer.store.catalog.records import ScanRecord


class FailedFile(msgspec.Struct):
    path: str
    error: str


class Wanted(msgspec.Struct):
    """A build that clients ask for, and that has no debug file here."""

    build_id: str
    requests: int


class RepositoryStatus(msgspec.Struct, kw_only=True):
    """`refreshed_at` is the last refresh that succeeded, and `error` says why a later one did not.
    The counts are those of the index that is in use."""

    name: str
    refreshed_at: int | None
    attempted_at: int | None
    valid_until: int | None
    error: str | None
    packages: int
    build_ids: int


class StoreStatus(msgspec.Struct, kw_only=True):
    builds: int
    builds_with_dwarf: int
    files: int
    size: int
    stored_size: int
    cache_size: int
    cache_budget: int
    cache_problem: CacheProblem | None
    last_scan: ScanRecord | None
    failed: list[FailedFile]
    set_aside: list[QuarantinedBuild]
    repositories: list[RepositoryStatus]


class LocalStatus(StoreStatus, kw_only=True):
    """What the command shows. It has what a server keeps to itself, or would be slow to find."""

    data: str
    catalog: str | None
    blobs: str | None
    conflicts: list[str]


class Status(StoreStatus, kw_only=True):
    """`failed` has the first 100 of `failed_count`. `wanted` counts this process's requests. `now`
    is the server's time, and `refresh_interval` the seconds for which an index stays fresh."""

    version: str
    is_scanning: bool
    failed_count: int
    wanted: list[Wanted]
    wanted_since: int
    now: int
    refresh_interval: float
