"""Checks a stored file before its first byte is sent.

Later is too late: one debuginfod client keeps a download that was cut off as if it were whole.
"""

import asyncio
import time
from weakref import WeakValueDictionary

from indexer.base.errors import DamagedError
from indexer.base.source import FileReader
from indexer.store.blobs.seekable import SeekableSource

# A disk can go bad without any write, so a verdict does not last.
_SECONDS_TRUSTED = 600
_REMEMBERED = 10_000
_WORTH_REMEMBERING = 64 * 1024
_WORTH_A_THREAD = 1 << 20


def check_size(digest: str, content: SeekableSource, size: int) -> None:
    """For a read of some frames only. Each has a checksum, but a changed size in the seek table
    would move all the later ones."""
    if content.size != size:
        content.reader.forget()
        raise DamagedError(f"stored file {digest} is damaged: its seek table gives another size")


class VerifiedBlobs:
    """Only a good verdict is remembered, and only until the file is written to or replaced."""

    def __init__(self) -> None:
        self._checked: dict[str, tuple[str, float]] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def check(self, digest: str, content: SeekableSource) -> None:
        """Raises DamagedError."""
        if self._is_trusted(digest, content):
            return
        if content.reader.size < _WORTH_A_THREAD and isinstance(content.reader, FileReader):
            content.check_stored()
            self._remember(digest, content)
            return
        async with self._turns.setdefault(digest, asyncio.Lock()):  # one check serves a crowd
            if not self._is_trusted(digest, content):
                await asyncio.to_thread(content.check_stored)
                self._remember(digest, content)

    def forget(self, digest: str) -> None:
        self._checked.pop(digest, None)

    def _is_trusted(self, digest: str, content: SeekableSource) -> bool:
        version, until = self._checked.get(digest, ("", 0))
        return version == content.reader.version and time.monotonic() < until

    def _remember(self, digest: str, content: SeekableSource) -> None:
        if len(self._checked) >= _REMEMBERED:
            self._checked.clear()
        if content.reader.size > _WORTH_REMEMBERING:
            self._checked[digest] = content.reader.version, time.monotonic() + _SECONDS_TRUSTED
