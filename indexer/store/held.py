"""Which files an uploader can spare itself sending."""

from collections.abc import Sequence

from indexer.store.database import Reader, in_batches
from indexer.store.records import Trust


async def missing_digests(database: Reader, digests: Sequence[str]) -> list[str]:
    """A copy from an upstream server does not count: uploading it raises its trust."""
    held = set()
    for marks, batch in in_batches(digests):
        query = f"SELECT digest FROM files WHERE trust >= ? AND digest IN ({marks})"
        held |= {digest for (digest,) in await database.fetch(query, int(Trust.UPLOADED), *batch)}
    return [digest for digest in digests if digest not in held]
