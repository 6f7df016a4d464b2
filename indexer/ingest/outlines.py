"""Starts on a large build's symbol table and unit map while the rest of its package is being read.

The scan outlines large builds as its last step, and for a kernel that is a second in which only one
core works. Derived tables are named after the content that they are made from, so they can be made
from the staged blob, and the last step then finds them in the cache. That commits to nothing: if
the package proves damaged, or the build has other files too, the tables are never asked for.
"""

import contextlib
import dataclasses
from collections.abc import Collection

from indexer.base.errors import Error
from indexer.base.workers.pool import WorkerPool
from indexer.elf.identity import FileFacts
from indexer.store.blobs.directory import DirectoryBlobs
from indexer.store.catalog.records import StoredFile
from indexer.store.manifest import find_build
from indexer.store.storage import Storage
from indexer.tables import jobs

# For a file this large the scan builds the symbol table and the unit map, which would otherwise
# take most of the time of the first lookup.
_WORTH_OUTLINING = 32 << 20


def is_worth_outlining(facts: FileFacts, size: int) -> bool:
    return facts.has_dwarf and size >= _WORTH_OUTLINING


def can_outline_early(facts: FileFacts, size: int) -> bool:
    """Only a file that has every role will do, since otherwise the tables depend on others."""
    return is_worth_outlining(facts, size) and facts.is_executable and not facts.needed_keys


@dataclasses.dataclass(frozen=True)
class StagedBuild:
    """What the worker tells its parent. It stands in for the catalog, which has no row yet."""

    file: StoredFile
    blobs: DirectoryBlobs  # leads to the staged blob, until that is published or dropped

    async def files_for(self, keys: Collection[str]) -> dict[str, list[StoredFile]]:
        return {key: [self.file] for key in keys if key == self.file.facts.build_id}

    async def outline(self, storage: Storage, pool: WorkerPool) -> None:
        if build := await find_build(self, self.file.facts.build_id or ""):
            with contextlib.suppress(Error):  # The scan's last step will try again.
                await pool.run(
                    jobs.outline,
                    *(dataclasses.replace(storage, blobs=self.blobs), build.manifest, True),
                    timeout=storage.limits.decode_timeout,
                )
