"""One HTTP/1.1 connection to a server.

`http.client` imports the `email` and `ssl` packages, which takes several times as long as a lookup.
A test holds this module to the same requests and the same reading of answers.
"""

import re
import socket
from collections.abc import Callable, Iterable, Mapping

_LONGEST_LINE = 1 << 16
_MOST_HEADERS = 100
# A body is read in pieces of this size, so a false Content-Length reserves no more than that.
_LARGEST_READ = 16 << 20
_STATUS_LINE = rb"HTTP/1\.([0-9]) +([1-9][0-9][0-9])\b"
_ENDED_EARLY = "the answer ends early"


class ProtocolError(Exception):
    """The request cannot be written as HTTP, or the answer cannot be read as HTTP."""


class Headers:
    """Names match in any case. Of a header that is repeated, the first value counts."""

    def __init__(self, values: dict[str, str]) -> None:
        self._values = values

    def get(self, name: str) -> str:
        """Returns an empty text for a header that is absent."""
        return self._values.get(name.lower(), "")

    @property
    def media_type(self) -> str:
        return self.get("Content-Type").partition(";")[0].strip().lower()


class Connection:
    """Holds one exchange at a time. After `exchange`, `status` and `headers` are the answer's."""

    def __init__(self, host: str, port: int | None, timeout: float, *, is_secure: bool) -> None:
        usual_port = 443 if is_secure else 80
        port = usual_port if port is None else port
        # Given text, Python would load its IDNA tables even for a name that needs none.
        name = host.encode("ascii" if host.isascii() else "idna")
        shown = f"[{host.partition('%')[0]}]" if ":" in host else name.decode()
        self._host = _checked_word(shown if port == usual_port else f"{shown}:{port}")
        self._socket = socket.create_connection((name, port), timeout)  # type: ignore[arg-type]
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if is_secure:
            self._socket = _with_tls(self._socket, host)
        self._stream = self._socket.makefile("rb")
        self.status = 0
        self.headers = Headers({})
        self.is_reusable = False  # true once an answer is read, if the server keeps the connection
        self._is_kept_open = False

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None,
        headers: Mapping[str, str],
        on_interim: Callable[[Headers], None],
    ) -> None:
        """Sends a request, and reads the answer up to its body. A body that is given in pieces
        needs a Content-Length in `headers`."""
        self.is_reusable = False
        implied = {"Host": self._host, "Accept-Encoding": "identity"}
        if isinstance(body, bytes) or (body is None and method in ("POST", "PUT")):
            implied["Content-Length"] = str(len(body or b""))
        given = {name.title() for name in headers}
        fields = {name: value for name, value in implied.items() if name not in given}
        lines = [f"{method} {_checked_word(path)} HTTP/1.1"]
        lines += (f"{name}: {value}" for name, value in {**fields, **headers}.items())
        if any("\r" in line or "\n" in line for line in lines):
            raise ProtocolError("a header of the request holds a line break")
        self._socket.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
        for piece in [body] if isinstance(body, bytes) else body or ():
            self._socket.sendall(piece)
        self._read_head()
        while self.status < 200:
            on_interim(self.headers)
            self._read_head()

    def read_body(self) -> bytes:
        length = self.headers.get("Content-Length")
        if self.status in (204, 304):
            body = b""
        elif self.headers.get("Transfer-Encoding").lower() == "chunked":
            body = self._read_chunks()
        elif length.isdecimal() and len(length) < 20:
            body = self._read_exactly(int(length))
        else:
            return self._stream.read()  # the server ends it by closing the connection
        self.is_reusable = self._is_kept_open
        return body

    def _read_head(self) -> None:
        if not (line := self._read_line()):
            raise ConnectionResetError("Remote end closed connection without response")
        if not (found := re.match(_STATUS_LINE, line)):
            raise ProtocolError(f"the answer is not HTTP: it begins {line[:80]!r}")
        self.status, self.headers = int(found[2]), self._read_headers()
        said = self.headers.get("Connection").lower()
        self._is_kept_open = "keep-alive" in said if found[1] == b"0" else "close" not in said

    def _read_headers(self) -> Headers:
        values: dict[str, str] = {}
        for _ in range(_MOST_HEADERS):
            line = self._read_line()
            if not line.endswith(b"\n"):
                raise ProtocolError(_ENDED_EARLY)
            if line in (b"\r\n", b"\n"):
                return Headers(values)
            name, _colon, value = line.decode("latin-1").partition(":")
            values.setdefault(name.lower(), value.strip(" \t\r\n"))
        raise ProtocolError(f"the answer has {_MOST_HEADERS} headers or more")

    def _read_chunks(self) -> bytes:
        chunks = []
        while size := self._read_chunk_size():
            chunks.append(self._read_exactly(size))
            if self._read_exactly(2) != b"\r\n":
                raise ProtocolError("a chunk of the answer is longer than it says")
        while self._read_line().strip():  # the trailers
            pass
        return b"".join(chunks)

    def _read_chunk_size(self) -> int:
        line = self._read_line()
        if found := re.match(rb"([0-9a-fA-F]{1,16})[ \t]*[;\r\n]", line):
            return int(found[1], 16)
        is_whole = line.endswith(b"\n")
        raise ProtocolError("a chunk of the answer has no size" if is_whole else _ENDED_EARLY)

    def _read_exactly(self, size: int) -> bytes:
        pieces = []
        while size:
            if not (piece := self._stream.read(min(size, _LARGEST_READ))):
                raise ProtocolError(_ENDED_EARLY)
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def _read_line(self) -> bytes:
        line = self._stream.readline(_LONGEST_LINE + 1)
        if len(line) > _LONGEST_LINE:
            raise ProtocolError(f"the answer has a line of more than {_LONGEST_LINE} bytes")
        return line


def _checked_word(text: str) -> str:
    if " " in text or not (text.isascii() and text.isprintable()):
        raise ProtocolError(f"a URL must be printable ASCII without spaces, unlike {text[:200]!r}")
    return text


def _with_tls(plain: socket.socket, host: str) -> socket.socket:
    import ssl

    with plain:  # wrapping takes its descriptor over, so this closes it only after a failure
        context = ssl.create_default_context()
        context.set_alpn_protocols(["http/1.1"])
        context.post_handshake_auth = True
        return context.wrap_socket(plain, server_hostname=host)


def has_hung_up(error: OSError) -> bool:
    """Whether the error says that the server has closed the connection, with TLS or without."""
    import ssl

    return isinstance(error, ConnectionError | ssl.SSLEOFError)
