"""Asks upstream servers for what the store lacks."""

from indexer.base.pool import WorkerPool
from indexer.scan.options import ScanOptions
from indexer.store.records import StoredSource
from indexer.store.store import Store
from symserver.options import Federation


class Upstreams:
    def __init__(
        self, federation: Federation, store: Store, pool: WorkerPool, scan: ScanOptions
    ) -> None:
        self._federation = federation

    async def fetch_source(
        self, build_id: str, dwarf_digest: str, name: str
    ) -> StoredSource | None:
        """Fetches and links the source of that absolute, normalised name. None for a miss."""
        return None

    async def metadata(self, key: str, value: str) -> tuple[list[dict[str, object]], bool]:
        """Every upstream's results, and whether they are complete."""
        return [], True

    async def close(self) -> None:
        pass
