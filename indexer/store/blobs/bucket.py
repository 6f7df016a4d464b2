"""An S3-compatible bucket. Calls block, and every failure becomes a StoreError."""

import contextlib
import functools
import html
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from obstore import exceptions
from obstore.store import S3Store

from indexer.base.errors import StoreError, UnavailableError

_QUICK_WRITE = 1 << 20
_SMALLEST_PART = 16 << 20
_MOST_PARTS = 9000  # S3 takes 10,000
_PARTS_AT_ONCE = 4
_SECONDS_BETWEEN_TRIES = 0.5
_PAST_THE_END = "416 Range Not Satisfiable"
_ACCESS_ERRORS = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)

# For each bucket that has just failed: when it may be tried again, and the error. Until then calls
# fail at once. Otherwise calls to a bucket that hangs would occupy every thread, and block even the
# requests that the cache could answer.
_outages: dict[str, tuple[float, str]] = {}


class ObjectRange(NamedTuple):
    data: bytes
    size: int  # of the whole object
    version: str


class Listed(NamedTuple):
    name: str
    size: int
    written_at: float


@dataclass(frozen=True)
class Bucket:
    """`s3://BUCKET/PREFIX`, reached as the `AWS_*` variables say."""

    url: str

    def read(self, name: str) -> bytes | None:
        with self._client() as client, contextlib.suppress(FileNotFoundError):
            return bytes(client.get(name).bytes())
        return None

    def read_end(self, name: str, length: int) -> ObjectRange | None:
        with self._client() as client, contextlib.suppress(FileNotFoundError):
            try:
                answer = client.get(name, options={"range": {"suffix": length}})
            except exceptions.GenericError as error:
                # Servers give different errors for a range at the end of an empty object.
                if "range" in str(error).lower() and not client.head(name)["size"]:
                    return ObjectRange(b"", 0, "")
                raise
            size, version = answer.meta["size"], answer.meta["e_tag"] or ""
            return ObjectRange(bytes(answer.bytes()), size, version)
        return None

    def read_range(self, name: str, start: int, end: int, version: str) -> bytes | None:
        """Returns None if the object has been deleted or no longer has that version."""
        with self._client() as client, contextlib.suppress(FileNotFoundError):
            try:
                answer = client.get(
                    name, options={"range": (start, end), "if_match": version or None}
                )
            except exceptions.BaseError as error:
                # Some servers look at the range before the version.
                if isinstance(error, exceptions.PreconditionError) or _PAST_THE_END in str(error):
                    return None
                raise
            return bytes(answer.bytes())
        return None

    def has(self, name: str) -> bool:
        with self._client() as client, contextlib.suppress(FileNotFoundError):
            client.head(name)
            return True
        return False

    def write(self, name: str, content: bytes | Path) -> None:
        """The object is complete and durable on return. A large one is uploaded in parts."""
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        part = max(_SMALLEST_PART, size // _MOST_PARTS + 1)
        with self._client(is_slow=size > _QUICK_WRITE) as client:
            client.put(name, content, chunk_size=part, max_concurrency=_PARTS_AT_ONCE)

    def remove(self, names: Sequence[str]) -> None:
        if names:
            with self._client() as client:
                # MinIO sends a malformed answer if a name is given twice.
                client.delete(list(set(names)))

    def pages(self, directory: str) -> Iterator[list[Listed]]:
        with self._client() as client:
            for page in client.list(directory, chunk_size=1000):
                yield [Listed(o["path"], o["size"], o["last_modified"].timestamp()) for o in page]

    @contextlib.contextmanager
    def _client(self, is_slow: bool = False) -> Iterator[S3Store]:
        if outage := _outages.get(self.url):
            if time.monotonic() < outage[0]:
                raise UnavailableError(outage[1])
            _outages[self.url] = time.monotonic() + _SECONDS_BETWEEN_TRIES, outage[1]
        try:
            yield _connect(self.url, is_slow)
        except _ACCESS_ERRORS as error:
            raise UnavailableError(f"bucket {self.url} refuses access: {_cause(error)}") from error
        except (exceptions.BaseError, OSError) as error:
            if "NoSuchBucket" in str(error):
                raise UnavailableError(f"bucket {self.url} does not exist") from error
            message = f"bucket {self.url} is unavailable: {_cause(error)}"
            _outages[self.url] = time.monotonic() + _SECONDS_BETWEEN_TRIES, message
            raise UnavailableError(message) from error
        _outages.pop(self.url, None)


@functools.cache
def _connect(url: str, is_slow: bool) -> S3Store:
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    endpoints = list(filter(None, map(os.environ.get, variables)))
    for endpoint in endpoints:
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint, re.ASCII):
            raise StoreError("AWS_ENDPOINT_URL must be like https://HOST[:PORT]")
    return S3Store(
        bucket,
        prefix=prefix or None,
        client_options={
            "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints),
            "connect_timeout": timedelta(seconds=3),
            # This timeout includes the time that it takes to send a part.
            "read_timeout": timedelta(seconds=120 if is_slow else 10),
            "timeout": timedelta(seconds=300),
        },
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=8)},
    )


def _cause(error: Exception) -> str:
    """Picks the server's or the system's own message out of obstore's, which is pages long."""
    text = str(error)
    said = re.search(r"<Message>(.*?)</Message>", text) or re.search(r'message: "(.*?)"', text)
    return html.unescape(said[1]) if said else text.partition("\n")[0].rpartition(" - ")[2][:300]
