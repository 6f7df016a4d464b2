"""Keep-alive HTTP connections to one server."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import msgspec

from indexer.base.text import printable
from symserver.client.connection import Connection, Headers, ProtocolError, has_hung_up
from symserver.wire.errors import ErrorBody, RequestError, ServerError
from symserver.wire.notices import FETCH_LOG, NOTICE_HEADER

_BUSY_RETRIES = 3
_LONGEST_PAUSE = 10
# Debuginfod servers, file servers and redirectors turn down a POST with one of these statuses.
_NO_SUCH_ROUTE = (301, 302, 303, 307, 308, 400, 403, 404, 405, 501)


class NoAnswerError(ServerError):
    """The connection failed."""


class NotSymserverError(ServerError):
    """The server does not know the route."""


class UnknownRouteError(ServerError):
    """A symserver does not know the route."""


class ForbiddenError(ServerError):
    """A symserver knows the token, but the token lacks the scope that the route needs."""


def bearer(token: str | None) -> dict[str, str]:
    """The header for a token, if there is one."""
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise RequestError("token: it must be printable ASCII")
    return {"Authorization": f"Bearer {token}"} if token else {}


def log_notice(notice: str) -> None:
    import logging

    logging.getLogger(FETCH_LOG).info("%s", notice)


class Server:
    def __init__(
        self,
        url: str,
        timeout: float,
        headers: Mapping[str, str] | None = None,
        on_notice: Callable[[str], None] = log_notice,
    ) -> None:
        """`headers`, such as credentials, go with every request. `on_notice` is told when the
        server has to fetch a package before it can answer."""
        self._on_notice = on_notice
        self.headers = dict(headers or {})
        shown = url.rpartition("@")[2]  # without any password
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._address = (parts.hostname or "", parts.port)
        except ValueError:
            raise ServerError(f"{shown} is not a server's URL: bad host or port") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ServerError(f"{shown} is not a server's URL: expected http://HOST:PORT")
        if parts.username is not None:
            import base64

            login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self.headers.setdefault("Authorization", f"Basic {base64.b64encode(login).decode()}")
        self._prefix = parts.path.rstrip("/")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._prefix}"
        self._is_secure = parts.scheme == "https"
        self._timeout = timeout
        self._idle: list[Connection] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def fetch(self, method: str, path: str, body: bytes | None = None) -> bytes:
        return self.exchange(method, path, body, {})[1]

    @functools.cached_property
    def is_plain_debuginfod(self) -> bool:
        """A proxy can turn down one request for a symserver too, so it takes two."""
        return self.lacks_lookups() and self.lacks_lookups()

    def lacks_lookups(self) -> bool:
        """This sends a POST with no body, since elfutils may hang up on one that has a body."""
        try:
            with contextlib.suppress(RequestError):  # a symserver's answer to the empty body
                self.fetch("POST", "/symbolize")
        except NotSymserverError:
            return True
        return False

    def get_if_stored(self, path: str) -> bytes | None:
        """Returns None if the server says that it does not have the build."""
        try:
            return self.fetch("GET", path)
        except RequestError as error:
            if error.code != "missing":
                raise
        return None

    def post_if_known(self, path: str, body: bytes) -> bytes | None:
        """Returns None if the server is too old to have the route."""
        try:
            return self.fetch("POST", path, body)
        except (NotSymserverError, UnknownRouteError):
            return None

    def exchange(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[Headers, bytes]:
        """Returns the headers and body of a 200 answer. If the server is busy, it asks again."""
        headers = {NOTICE_HEADER: "tell", **headers}
        if body:
            headers = {"Content-Type": "application/json", **headers}
        retries = _BUSY_RETRIES
        while True:
            with self.request(method, path, body, headers) as answered:
                status, said, content = answered.status, answered.headers, answered.read_body()
            pause = said.get("Retry-After")
            if status == 200:
                return said, content
            if status != 503 or not pause.isdecimal() or not retries:
                raise self._error_for(status, path, content)
            retries -= 1
            time.sleep(min(int(pause), _LONGEST_PAUSE))

    @contextlib.contextmanager
    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None,
        headers: Mapping[str, str],
    ) -> Iterator[Connection]:
        """Yields once the answer's headers have come. The caller may leave the body unread."""
        path, headers = self._prefix + path, {**self.headers, **headers}
        connection = None
        try:
            while True:
                try:
                    connection, was_idle = self._idle.pop(), True
                except IndexError:
                    connection, was_idle = self._connect(), False
                try:
                    connection.exchange(method, path, body, headers, self._hear_interim)
                    break
                except OSError as error:
                    # A server may close an idle connection at any time, so that is worth a retry.
                    if not (was_idle and has_hung_up(error)):
                        raise
                    connection.close()
            yield connection
            if connection.is_reusable:
                self._idle.append(connection)
                connection = None
        except (OSError, ProtocolError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            if "WRONG_VERSION_NUMBER" in cause:
                cause = "it does not speak TLS; try http://"
            raise NoAnswerError(f"no answer from {self.url}: {cause}") from error
        finally:
            if connection is not None:
                connection.close()

    def _connect(self) -> Connection:
        return Connection(*self._address, self._timeout, is_secure=self._is_secure)

    def _hear_interim(self, headers: Headers) -> None:
        if notice := headers.get(NOTICE_HEADER):
            self._on_notice(f"the server is {printable(unquote(notice))}")

    def _error_for(self, status: int, path: str, content: bytes) -> Exception:
        try:
            detail = msgspec.json.decode(content, type=ErrorBody).error
        except (msgspec.DecodeError, UnicodeDecodeError):
            if status == 401:
                return ServerError(f"{self.url} answered with status 401: check the credentials")
            return (NotSymserverError if status in _NO_SUCH_ROUTE else ServerError)(
                f"{self.url} answered {path} with status {status}: is it a symserver?"
            )
        if status in (400, 413) or detail.code == "missing":
            return RequestError(detail.message, detail.code)
        kinds = {403: ForbiddenError, 404: UnknownRouteError, 405: UnknownRouteError}
        return kinds.get(status, ServerError)(f"{self.url}: {detail.message}")
