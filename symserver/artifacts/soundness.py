"""Checks a stored file before its first byte is sent.

Later is too late: one debuginfod client keeps a download that was cut off as if it were whole.
"""

import asyncio
import time

from indexer.store.seekable import SeekableSource

# A disk can go bad without any write, so a verdict does not last.
_SECONDS_TRUSTED = 600
_REMEMBERED = 10_000
_WORTH_A_THREAD = 1 << 20


class Soundness:
    def __init__(self) -> None:
        self._checked: dict[tuple[str, str], float] = {}

    async def check(self, digest: str, content: SeekableSource) -> None:
        """Raises DamagedError."""
        key = digest, content.reader.version
        if time.monotonic() < self._checked.get(key, 0):
            return
        if content.reader.size < _WORTH_A_THREAD:
            content.check_stored()
        else:
            await asyncio.to_thread(content.check_stored)
        if len(self._checked) >= _REMEMBERED:
            self._checked.clear()
        self._checked[key] = time.monotonic() + _SECONDS_TRUSTED
