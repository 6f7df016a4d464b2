"""An upstream that answers as each test tells it to, and builds to put on it."""

import contextlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import tools


class Build(NamedTuple):
    id: str
    debug: bytes
    stripped: bytes
    leaf: int

    def path(self, route):
        return f"/buildid/{self.id}/{route}"

    def another(self):
        """The same files under a new build-id."""
        old, new = bytes.fromhex(self.id), os.urandom(len(self.id) // 2)
        debug, stripped = (data.replace(old, new) for data in (self.debug, self.stripped))
        return Build(new.hex(), debug, stripped, self.leaf)


def read_build(program):
    stripped, debug = tools.split_program(program)
    leaf = tools.address_of(program, "leaf")
    return Build(tools.build_id(program), debug.read_bytes(), stripped.read_bytes(), leaf)


def chain(module):
    return [(frame["function"], frame.get("line")) for frame in module["results"][0]["frames"]]


LEAF_CHAIN = [("twice", 1), ("leaf", 2)]


def reply(body=b"", status=200, headers=None, length=None):
    """`length` is what Content-Length claims; False leaves it out."""

    def answer(handler):
        handler.send_response(status)
        if length is not False:
            handler.send_header("Content-Length", str(length or len(body)))
        for name, value in (headers or {}).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    return answer


def stall(handler):
    handler.rfile.read(1)  # until the caller hangs up


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        answer = self.server.routes.get(self.path, self.server.otherwise)
        with contextlib.suppress(ConnectionError):
            (reply(answer) if isinstance(answer, bytes) else answer)(self)

    def log_message(self, *_):
        pass


class Scripted(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes = {}
        self.otherwise = reply(status=404)
        self.seen = []

    def offer(self, build):
        self.routes[build.path("debuginfo")] = build.debug
        self.routes[build.path("executable")] = build.stripped

    def asked(self, build):
        prefix = build.path("")
        return [path.removeprefix(prefix) for path, _ in self.seen if path.startswith(prefix)]


@contextlib.contextmanager
def scripted():
    with Scripted() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
