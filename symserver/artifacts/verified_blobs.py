"""Checks a stored file before its first byte is sent.

Breaking off a download when the damage is reached would not do, because one debuginfod client
keeps the part that it got as if it were the whole file.
"""

import asyncio
import time
from weakref import WeakValueDictionary

from indexer.base.errors import DamagedError
from indexer.base.lru import LruCache
from indexer.base.source import FileReader
from indexer.store.blobs.seekable import SeekableSource

# A disk can go bad without any write, so a file is checked again after this long.
_SECONDS_TRUSTED = 600
_REMEMBERED = 10_000
_WORTH_REMEMBERING = 64 * 1024
_WORTH_A_THREAD = 1 << 20


def check_size(digest: str, content: SeekableSource, size: int) -> None:
    """Guards a read of only some of a blob's zstd frames.

    Each frame has a checksum, but a wrong size in the seek table would shift all later frames.
    """
    if content.size != size:
        content.reader.forget()
        raise DamagedError(f"stored file {digest} is damaged: its seek table gives another size")


class VerifiedBlobs:
    """Remembers which blobs passed the check, until their file is written to or replaced."""

    def __init__(self) -> None:
        self._checked: LruCache[str, tuple[str, float]] = LruCache(_REMEMBERED)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def check(self, digest: str, content: SeekableSource) -> None:
        """Raises DamagedError if the blob is damaged."""
        if self._is_trusted(digest, content):
            return
        if content.reader.size < _WORTH_A_THREAD and isinstance(content.reader, FileReader):
            content.check_stored()
            self._remember(digest, content)
            return
        # Requests that arrive during the check wait for it, and then find the blob trusted.
        async with self._turns.setdefault(digest, asyncio.Lock()):
            if not self._is_trusted(digest, content):
                await asyncio.to_thread(content.check_stored)
                self._remember(digest, content)

    def forget(self, digest: str) -> None:
        self._checked.pop(digest)

    def _is_trusted(self, digest: str, content: SeekableSource) -> bool:
        version, until = self._checked.get(digest) or ("", 0)
        return version == content.reader.version and time.monotonic() < until

    def _remember(self, digest: str, content: SeekableSource) -> None:
        if content.reader.size > _WORTH_REMEMBERING:
            self._checked.put(digest, (content.reader.version, time.monotonic() + _SECONDS_TRUSTED))
