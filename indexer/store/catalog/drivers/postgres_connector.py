"""Opens connections to PostgreSQL, and explains their failures."""

from typing import TypeAlias

import asyncpg

from indexer.base.errors import StoreError, UnavailableError, os_cause
from indexer.store.backends import without_secrets
from indexer.store.catalog.database import DeadlockError, NoRoomError

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
SILENCE_SECONDS = 5
_LONGEST_QUERY_SECONDS = 1800
# The classes of SQLSTATE for errors that may pass, such as a lost connection or a shutdown.
_PASSING = ("08", "25", "53", "55", "57")


class PostgresConnector:
    def __init__(self, url: str) -> None:
        self._url = url
        self.name = f"catalog {without_secrets(url)}"

    async def connect(self) -> Connection:
        try:
            return await asyncpg.connect(
                self._url, timeout=SILENCE_SECONDS, command_timeout=_LONGEST_QUERY_SECONDS
            )
        except ValueError:  # its message may quote the password
            raise StoreError(f"{self.name}: the URL is not valid") from None
        except FAILURES as error:
            raise self.store_error(error) from error

    def store_error(self, error: BaseException) -> StoreError:
        if isinstance(error, asyncpg.DiskFullError):
            return NoRoomError(f"{self.name}: No space left on device")
        if isinstance(error, asyncpg.DeadlockDetectedError):
            return DeadlockError(f"{self.name} is busy: writers were waiting for each other")
        if isinstance(error, asyncpg.PostgresError) and error.sqlstate[:2] not in _PASSING:
            return StoreError(f"{self.name}: {error}")
        cause = os_cause(error) if isinstance(error, OSError) else str(error)
        return UnavailableError(f"{self.name} is unavailable: {cause or 'no answer in time'}")
