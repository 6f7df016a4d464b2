"""The requests of an upload. Each is safe to repeat, and is repeated after a passing failure."""

import os
import random
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import BinaryIO, TypeVar
from urllib.parse import quote

import msgspec

from indexer.base.errors import Error, os_cause
from indexer.base.text import printable
from symserver.client.http import Server
from symserver.wire.errors import ErrorBody, RequestError, ServerError
from symserver.wire.inventory.holdings import Holdings
from symserver.wire.inventory.uploads import (
    LONGEST_NAME,
    MOST_DIGESTS,
    Missing,
    MissingQuery,
    Uploaded,
)

Answer = TypeVar("Answer")

_PAUSES = (0.5, 1, 2, 4, 8, 16)  # together they outlast a restart of the server
_LONGEST_PAUSE = 60
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_QUESTION_TIMEOUT = 60
_CHUNK_SIZE = 1 << 20


class _FileBody:
    """A file as a request's body. Each iteration starts over, so that a retry sends all of it."""

    def __init__(self, file: BinaryIO, on_progress: Callable[[float], None]) -> None:
        self.size = os.fstat(file.fileno()).st_size
        self._file = file
        self._on_progress = on_progress

    def __iter__(self) -> Iterator[bytes]:
        offset = 0
        while offset < self.size:
            try:
                chunk = os.pread(self._file.fileno(), min(_CHUNK_SIZE, self.size - offset), offset)
            # An OSError from here would be mistaken for a network error, and retried.
            except OSError as error:
                raise Error(os_cause(error)) from error
            if not chunk:
                raise Error("the file shrank while it was sent")
            yield chunk
            offset += len(chunk)
            self._on_progress(offset / self.size)


class Transport:
    """Threads may share a transport. A ServerError means that every other request would fail
    too."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        index_timeout: float,
        on_retry: Callable[[str], None],
    ) -> None:
        self._questions = Server(url, _QUESTION_TIMEOUT, headers)
        # The answer to an upload comes only once the file has been indexed.
        self._uploads = Server(url, _QUESTION_TIMEOUT + index_timeout, headers)
        self._on_retry = on_retry
        self._max_upload_size: int | None = None

    def close(self) -> None:
        self._questions.close()
        self._uploads.close()

    def missing(self, digests: Sequence[str]) -> set[str]:
        """Returns the digests that the server lacks. With none it still sends a request, which
        checks the server and the token."""
        missing: set[str] = set()
        for start in range(0, len(digests) or 1, MOST_DIGESTS):
            body = msgspec.json.encode(MissingQuery(list(digests[start : start + MOST_DIGESTS])))
            answer = self._ask(self._questions, "POST", "/uploads/missing", Missing, body)
            missing.update(answer.missing)
            self._max_upload_size = answer.max_upload_size
        return missing

    def stored_layers(self, digests: Sequence[str]) -> set[str]:
        """The layers that the server has read. One of the first release names none."""
        body = msgspec.json.encode(MissingQuery([], list(digests[:MOST_DIGESTS])))
        answer = self._ask(self._questions, "POST", "/uploads/missing", Missing, body)
        return set(answer.stored_layers)

    def holdings(self, build_id: str) -> Holdings:
        return self._ask(self._questions, "GET", f"/buildid/{quote(build_id, safe='')}", Holdings)

    def put(self, name: str, file: BinaryIO, on_progress: Callable[[float], None]) -> Uploaded:
        """`on_progress` hears which fraction of the file has been sent."""
        body = _FileBody(file, on_progress)
        # The size is checked here, because the server would close the connection in the middle of
        # the body, which looks like a failure worth retrying.
        if (limit := self._max_upload_size) is not None and body.size > limit:
            raise RequestError(f"larger than the server's max_upload_size, {limit} bytes")
        path = "/upload/" + quote(printable(name)[-LONGEST_NAME:], safe="")
        return self._ask(self._uploads, "PUT", path, Uploaded, body)

    def _ask(
        self,
        server: Server,
        method: str,
        path: str,
        kind: type[Answer],
        body: bytes | _FileBody | None = None,
    ) -> Answer:
        pauses = iter(_PAUSES)
        while True:
            failure: Error
            try:
                status, asked_pause, content = _exchange(server, method, path, body)
            except ServerError as error:
                if _is_tls_mismatch(error.__cause__):
                    raise
                failure, asked_pause = error, 0
            else:
                if status == 200:
                    return _decode(server, content, kind)
                failure = _error_for(server, status, content)
                if status not in _PASSING_STATUSES:
                    raise failure
            if (pause := next(pauses, None)) is None:
                raise failure
            self._on_retry(f"{failure}; trying again")
            time.sleep(max(asked_pause, pause * random.uniform(0.5, 1)))


def _exchange(
    server: Server, method: str, path: str, body: bytes | _FileBody | None
) -> tuple[int, int, bytes]:
    """The status, the seconds of Retry-After, and the answer's body."""
    headers = {"Content-Length": str(body.size)} if isinstance(body, _FileBody) else {}
    with server.request(method, path, body, headers) as answered:
        status, said, content = answered.status, answered.headers, answered.read_body()
    pause = said.get("Retry-After")
    seconds = min(int(pause[:9]), _LONGEST_PAUSE) if pause.isdecimal() else 0
    return status, seconds, content


def _is_tls_mismatch(cause: BaseException | None) -> bool:
    return isinstance(cause, ssl.SSLCertVerificationError) or (
        isinstance(cause, ssl.SSLError) and getattr(cause, "reason", "") == "WRONG_VERSION_NUMBER"
    )


def _decode(server: Server, content: bytes, kind: type[Answer]) -> Answer:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ServerError(f"{server.url} did not answer as a symserver does") from None


def _error_for(server: Server, status: int, content: bytes) -> Error:
    try:
        detail = msgspec.json.decode(content, type=ErrorBody).error
    except (msgspec.DecodeError, UnicodeDecodeError):
        if status == 413:
            return RequestError(f"too large for a proxy in front of {server.url}", "too_large")
        doubt = "" if status in _PASSING_STATUSES else ": is it a symserver?"
        return ServerError(f"{server.url} answered with status {status}{doubt}")
    if status in (401, 403):
        fix = "`symserver token create` makes one, which goes in SYMSERVER_TOKEN"
        return ServerError(f"{server.url}: {detail.message}; {fix}")
    return RequestError(detail.message, detail.code)
