"""The answer of `GET /status`. Times are Unix seconds, and sizes are bytes."""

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


class Status(msgspec.Struct, kw_only=True):
    """`failed` has the first 100 of `failed_count`. `wanted` counts this process's requests."""

    version: str
    builds: int
    builds_with_dwarf: int
    files: int
    size: int
    stored_size: int
    cache_size: int
    cache_budget: int
    cache_problem: CacheProblem | None
    last_scan: ScanRecord | None
    is_scanning: bool
    failed: list[FailedFile]
    failed_count: int
    set_aside: list[QuarantinedBuild]
    wanted: list[Wanted]
    wanted_since: int
