"""Clients that misbehave, and a look at the server's process."""

import contextlib
import http.client
import os
import re
import signal
import socket
from pathlib import Path

from tests.processes.support import extra_pids
from tests.store.support import children_of, workers_of


def connect(server, sent=b"", window=None):
    client = socket.socket()
    if window:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
    client.settimeout(60)
    client.connect(("127.0.0.1", server.port))
    client.sendall(sent)
    return client


def head(route, *lines):
    return "\r\n".join([f"{route} HTTP/1.1", "Host: x", *lines, "", ""]).encode("latin-1")


def response_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response


def is_open(client):
    """By the state in struct tcp_info, which takes no reading."""
    return client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == b"\x01"


def memory(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024


def open_blobs(server):
    names = []
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names.append(os.readlink(descriptor))
    return [name for name in names if "/blobs/" in name]


@contextlib.contextmanager
def workers_stopped(server):
    """So that any job lasts for as long as the test needs."""
    workers = [pid for pid in workers_of(server.process.pid) if pid not in extra_pids(server)]
    workers += [pid for worker in workers for pid in children_of(worker)]
    for pid in workers:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in workers:
            with contextlib.suppress(ProcessLookupError):  # the server may have ended it
                os.kill(pid, signal.SIGCONT)
