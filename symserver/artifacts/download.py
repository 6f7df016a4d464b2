"""HTTP requests to one upstream server.

Our error messages never quote an aiohttp error, a response or the target of a redirect, because
any of those may hold credentials.
"""

from __future__ import annotations

import asyncio
import contextlib
import io
import os
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, BinaryIO, NamedTuple
from urllib.parse import urlsplit

from indexer.base.errors import Error, MalformedError, UpstreamError
from indexer.network.urls import find_proxy, split_login
from symserver.artifacts.decoding import ACCEPTED, BodyWriter
from symserver.artifacts.forwarded import FORWARDED_FOR
from symserver.artifacts.pace import paced
from symserver.settings import Upstream

# These are imported late, since loading them takes longer than a command takes to answer locally.
if TYPE_CHECKING:
    import aiohttp
    from yarl import URL

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 6


class UnreachableError(UpstreamError):
    """The whole server is out of reach, so a request for another file would fail too."""


class Bounds(NamedTuple):
    size: int
    setting: str  # the name of the setting that `size` comes from
    # A source file does not show whether it was cut short, so the response must state its length.
    needs_stated_end: bool = False


class Downloader:
    def __init__(self, upstream: Upstream, timeout: float) -> None:
        from yarl import URL

        try:
            url, login = split_login(upstream.url)
            parts = urlsplit(url)
            self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"  # safe to show
            self._base = URL(self.url)
            self._origin = _origin_of(self._base)
        except ValueError:
            raise Error("upstreams: a URL has an invalid host or port") from None
        self._credentials = {name.title(): value for name, value in upstream.headers}
        if login:
            self._credentials.setdefault("Authorization", login.authorization)
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def get(self, path: str, file: BinaryIO, bounds: Bounds) -> bool:
        """Writes the body to `file`, or returns False for a miss. `path` is already escaped."""
        with self._as_upstream_errors():
            async with await self._follow(path) as response:
                if response.status in (404, 410):
                    return False
                if response.status != 200:
                    advice = ": check its credentials" if response.status in (401, 403) else ""
                    raise UpstreamError(f"it answered with status {response.status}{advice}")
                await _save(response, file, bounds, self._timeout)
                return True

    @contextlib.asynccontextmanager
    async def post(
        self, path: str, body: bytes, headers: dict[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields the response, whatever its status. A redirect is not followed."""
        headers = {"User-Agent": "symserver", "Accept-Encoding": ACCEPTED, **headers}
        with self._as_upstream_errors():
            url = self._url_of(path)
            async with await self._request(url, self._credentials | headers, body) as response:
                yield response

    def is_secret_in(self, answer: bytes) -> bool:
        """Whether an answer repeats one of the credentials, so that it must not be passed on."""
        values = self._credentials.values()
        return any(value.strip().rpartition(" ")[2].encode() in answer for value in values)

    def _url_of(self, path: str) -> URL:
        from yarl import URL

        return URL(str(self._base).rstrip("/") + path, encoded=True)

    @contextlib.contextmanager
    def _as_upstream_errors(self) -> Iterator[None]:
        import aiohttp

        try:
            yield
        except TimeoutError:
            message = f"it was silent, or only trickled, for upstream_timeout, {self._timeout:g} s"
            raise UnreachableError(message) from None
        except aiohttp.ClientHttpProxyError as error:
            raise UnreachableError(f"the proxy answered with status {error.status}") from None
        except aiohttp.ClientSSLError:
            raise UnreachableError("TLS failed: is its certificate trusted here?") from None
        except aiohttp.ClientConnectorError as error:
            cause = os.strerror(error.errno) if (error.errno or 0) > 0 and error.errno else None
            whom = " to the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            raise UnreachableError(f"cannot connect{whom}: {cause or 'no such host'}") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ConnectionError):
            raise UpstreamError("its answer was cut short, or is not HTTP") from None
        except ValueError:
            raise UpstreamError("it redirected to an invalid URL") from None

    async def _follow(self, path: str) -> aiohttp.ClientResponse:
        from yarl import URL

        # We follow redirects ourselves, as aiohttp would send headers like X-Api-Key to any host.
        url = self._url_of(path)
        headers = {"User-Agent": "symserver", "Accept-Encoding": ACCEPTED}
        if hops := FORWARDED_FOR.get():
            headers["X-Forwarded-For"] = ", ".join(hops)
        for _ in range(_MOST_REDIRECTS + 1):
            credentials = self._credentials if _origin_of(url) == self._origin else {}
            # One timeout is allowed for connecting, and one for headers that arrive slowly.
            async with asyncio.timeout(2 * self._timeout):
                response = await self._request(url, headers | credentials)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return response
            response.close()
            # The URL is used as it is spelled, because escaping it again would break a signature.
            url = url.join(URL(response.headers["Location"], encoded=True)).with_user(None)
            if url.scheme not in ("http", "https"):
                raise UpstreamError("it redirected to something other than HTTP")
        raise UpstreamError(f"it redirected more than {_MOST_REDIRECTS} times")

    async def _request(
        self, url: URL, headers: dict[str, str], body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        # aiohttp's trust_env would find the proxy too, but would also send the logins in ~/.netrc.
        proxy_url, proxy_headers = find_proxy(str(url)) or (None, {})
        if url.scheme == "http":
            # With no tunnel there is no CONNECT, which is all that aiohttp adds proxy_headers to.
            headers = headers | proxy_headers
        return await self._open_session().request(
            "GET" if body is None else "POST",
            url,
            data=None if body is None else io.BytesIO(body),  # aiohttp sends that in pieces
            headers=headers,
            allow_redirects=False,
            proxy=proxy_url,
            proxy_headers=proxy_headers or None,
        )

    def _open_session(self) -> aiohttp.ClientSession:
        import aiohttp

        if self._session is None:
            self._session = aiohttp.ClientSession(
                # If connections were limited, a request that came back to us through a loop of
                # upstreams could wait for the connection that it is itself using.
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(connect=self._timeout, sock_read=self._timeout),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                read_bufsize=1 << 20,
            )
        return self._session


def _origin_of(url: URL) -> tuple[object, ...]:
    return url.scheme, url.raw_host, url.port


async def _save(
    response: aiohttp.ClientResponse, file: BinaryIO, bounds: Bounds, timeout: float
) -> None:
    headers = response.headers
    coding = headers.get("Content-Encoding", "").strip().lower() or "identity"
    body = BodyWriter(file, coding, bounds.size, bounds.setting)
    stated = headers.get("X-DEBUGINFOD-SIZE", "")
    size = int(stated) if stated.isdecimal() and len(stated) < 30 else None
    body.check_size(size or response.content_length or 0)
    is_framed = "Content-Length" in headers or "Transfer-Encoding" in headers
    if bounds.needs_stated_end and not is_framed and size is None and coding == "identity":
        raise MalformedError("it has no stated length, so it may be cut short")
    async for chunk in paced(response.content, timeout):
        await asyncio.to_thread(body.write, chunk)
    body.finish()
    if size is not None and size != body.size:
        raise MalformedError(f"it has {body.size} bytes, and {size} were announced")
