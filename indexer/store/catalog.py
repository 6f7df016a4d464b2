"""What the rest of symserver asks of a catalog. `sql_catalog.py` answers it."""

from collections.abc import Collection, Sequence
from typing import Protocol

from indexer.store.records import Origin, ScanRecord, StoredFile, Totals, Visit


class Catalog(Protocol):
    """Shared by any number of processes. Every method may raise StoreError."""

    def generation(self) -> int:
        """A number that changes with any process's write. Cheap enough for every request."""

    async def files_for(self, keys: Collection[str]) -> dict[str, list[StoredFile]]:
        """The files under each build-id or alias that has any, first seen first."""

    async def origins(self, digest: str) -> list[Origin]: ...

    async def builds_from(self, root: str) -> list[str]:
        """The build-ids that were found at or below `root`."""

    async def files_after(self, digest: str, count: int) -> list[StoredFile]:
        """A page of all files, in the order of their digests."""

    async def record(self, files: Sequence[StoredFile], visits: Sequence[Visit]) -> set[str]:
        """Commits both or neither; the blobs must be durable. Returns the new files' digests."""

    async def visits_in(self, directories: Collection[str]) -> dict[str, Visit]:
        """By path, for the files directly inside these directories."""

    async def visited_directories(self, root: str) -> set[str]:
        """Those at or below `root`."""

    async def forget_visits(self, paths: Collection[str]) -> None:
        """The next scan reads these paths again. What came from them stays."""

    async def failures(self) -> list[Visit]: ...

    async def conflicts(self, build_ids: Collection[str] | None = None) -> list[str]:
        """The build-ids, of these or of all, that files with different code claim."""

    async def record_scan(self, scan: ScanRecord) -> None: ...

    async def last_scan(self) -> ScanRecord | None: ...

    async def totals(self) -> Totals: ...

    async def close(self) -> None: ...
