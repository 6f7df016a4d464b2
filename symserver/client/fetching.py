"""Fetches files from a plain debuginfod server, and resolves addresses in this process.

It loads the whole engine, which is slow, so it is imported only when it is needed.
"""

import logging
import os
import time

from indexer.base.errors import StoreError, os_cause
from indexer.base.limits import Limits
from indexer.inputs.options import Retention
from indexer.retention.deletion import collect
from symserver.client.cache import cache_directory
from symserver.settings import Federation, Settings
from symserver.symbolize.local import LocalSymbolizer
from symserver.wire.request import Request
from symserver.wire.response import ModuleResult

# The fetched files may take this much room, and the tables derived from them as much again.
_DEFAULT_SIZE = 4 << 30
_SECONDS_BETWEEN_TRIMS = 60

log = logging.getLogger(__name__)


class FetchingSymbolizer(LocalSymbolizer):
    def __init__(self, federation: Federation, limits: Limits, store_size: int) -> None:
        """The server is the only upstream in `federation`."""
        self._trim_at: float | None = None  # None while there is no store to trim
        self._retention = Retention(max_store_size=store_size or _DEFAULT_SIZE)
        directory = cache_directory()
        try:
            # Only the user may read the files, since the server may have wanted a token for them.
            os.makedirs(directory, 0o700, exist_ok=True)
        except OSError as error:
            raise StoreError(f"cannot keep files in {directory}: {os_cause(error)}") from None
        options = Settings(os.path.join(directory, "store"), federation=federation, limits=limits)
        cache_size = self._retention.max_store_size
        super().__init__(options.changed(cache_size=cache_size, prepare_after=0), create=True)
        self._trim_at = time.monotonic() + _SECONDS_BETWEEN_TRIMS

    def close(self) -> None:
        try:
            if self._trim_at is not None:
                self._trim_at = None
                self._run(self._trim())
        finally:
            super().close()

    def answer(self, request: Request) -> list[ModuleResult]:
        answers = super().answer(request)
        if self._trim_at is not None and time.monotonic() > self._trim_at:
            self._trim_at = time.monotonic() + _SECONDS_BETWEEN_TRIMS
            self._run(self._trim())
        return answers

    async def _trim(self) -> None:
        await self._service.usage.flush()
        try:
            await collect(self._service.store, self._retention)
        except StoreError as error:  # the answers are right even if the cache stays too large
            log.warning("cannot trim %s: %s", cache_directory(), error)
