"""Opens connections to PostgreSQL, and explains their failures."""

import itertools
import random
import ssl
from typing import TypeAlias
from urllib.parse import urlencode

import asyncpg

from indexer.base.errors import StoreError, UnavailableError, os_cause
from indexer.store.backends import without_secrets
from indexer.store.catalog.database import DeadlockError, NoRoomError
from indexer.store.catalog.drivers.postgres_tls import client_context, tls_cause
from indexer.store.catalog.drivers.postgres_url import PostgresHost, PostgresUrl

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
SILENCE_SECONDS = 5
_LONGEST_QUERY_SECONDS = 1800
# The classes of SQLSTATE for errors that may pass, such as a lost connection or a shutdown.
_PASSING = ("08", "25", "53", "55", "57")
_REASONS_TO_TRY_NEXT = (
    OSError,
    asyncpg.CannotConnectNowError,
    asyncpg.TargetServerAttributeNotMatched,
)
_STATEMENTS_KEPT = 100
# The parameters that asyncpg itself reads as libpq does.
_PASSED_ON = (
    *("user", "password", "passfile", "dbname", "krbsrvname", "gsslib"),
    *("sslcert", "sslkey", "sslpassword", "ssl_min_protocol_version", "ssl_max_protocol_version"),
)


class PostgresConnector:
    def __init__(self, url: str) -> None:
        self.name = f"catalog {without_secrets(url)}"
        self._is_pooled = False
        try:
            self._url = PostgresUrl(url)
        except StoreError as error:
            raise StoreError(f"{self.name}: {error}") from None

    async def connect(self) -> Connection:
        """Tries each host in turn, with a time limit for each."""
        parameters, hosts = self._url.parameters, self._url.hosts
        if parameters.get("load_balance_hosts") == "random":
            hosts = random.sample(hosts, len(hosts))
        wanted = parameters.get("target_session_attrs", "any")
        roles = ("standby", "any") if wanted == "prefer-standby" else (wanted,)
        failures: list[Exception] = []
        for role, host in itertools.product(roles, hosts):
            try:
                return await self._connect_to(host, role)
            except _REASONS_TO_TRY_NEXT as error:
                failures.append(error)
            except StoreError as error:
                raise StoreError(f"{self.name}: {error}") from None
            except asyncpg.ClientConfigurationError as error:
                raise StoreError(f"{self.name}: {error.args[0]}") from None
            except ValueError:  # its message may quote the password
                raise StoreError(f"{self.name}: the URL is not valid") from None
            except FAILURES as error:
                raise self.store_error(error) from error
        # A host that is down may come back, but a fault of TLS needs someone to see it.
        failure = next((e for e in failures if isinstance(e, ssl.SSLError)), failures[-1])
        raise self.store_error(failure) from failure

    async def _connect_to(self, host: PostgresHost, role: str) -> Connection:
        """A pooler such as pgbouncer may give each transaction another session of the server, and
        prepared statements belong to a session. They save time, so only a pooler goes without."""
        if not self._is_pooled:
            connection = await self._open(host, role, _STATEMENTS_KEPT)
            is_direct = False
            try:
                # A pooler makes up the process id that it tells a new client.
                query = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
                is_direct = await connection.execute(query, timeout=SILENCE_SECONDS) == "SELECT 1"
            finally:
                if not is_direct:
                    connection.terminate()
            if is_direct:
                return connection
            self._is_pooled = True
        return await self._open(host, role, statements_kept=0)

    async def _open(self, host: PostgresHost, role: str, statements_kept: int) -> Connection:
        parameters = self._url.parameters
        mode = "disable" if host.address.startswith("/") else parameters["sslmode"]
        context = None if mode == "disable" else client_context(parameters, host.name)
        seconds = int(parameters.get("connect_timeout", 0))
        passed = {name: parameters[name] for name in _PASSED_ON if name in parameters}
        passed |= {"sslmode": mode, "target_session_attrs": role}
        return await asyncpg.connect(
            f"postgresql://?{urlencode(passed)}",
            host=host.address or None,
            port=host.port,
            # With a context, asyncpg insists on TLS. In the modes that do not, it makes its own.
            ssl=None if mode in ("allow", "prefer") else context,
            direct_tls=context is not None and parameters.get("sslnegotiation") == "direct",
            server_settings=self._url.server_settings(),
            statement_cache_size=statements_kept,
            timeout=seconds if seconds > 0 else SILENCE_SECONDS,
            command_timeout=_LONGEST_QUERY_SECONDS,
        )

    def store_error(self, error: BaseException) -> StoreError:
        if isinstance(error, asyncpg.DiskFullError):
            return NoRoomError(f"{self.name}: No space left on device")
        if isinstance(error, asyncpg.DeadlockDetectedError):
            return DeadlockError(f"{self.name} is busy: writers were waiting for each other")
        if isinstance(error, ssl.SSLError):
            return UnavailableError(f"{self.name}: TLS failed: {tls_cause(error)}")
        if isinstance(error, asyncpg.PostgresError) and error.sqlstate[:2] not in _PASSING:
            return StoreError(f"{self.name}: {error}")
        cause = os_cause(error) if isinstance(error, OSError) else str(error)
        return UnavailableError(f"{self.name} is unavailable: {cause or 'no answer in time'}")
