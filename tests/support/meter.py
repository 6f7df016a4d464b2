"""Counts what passes between clients and an HTTP server on loopback."""

import contextlib
import re
import select
import socket
import socketserver
import threading

_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        meter, client = self.server, self.request
        with contextlib.suppress(OSError), socket.create_connection(meter.target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select([client, server], [], [])[0][0]).recv(1 << 20):
                if end is server:
                    meter.received.append(len(data))
                elif line := _REQUEST_LINE.match(data):
                    meter.requests.append(b" ".join(line.groups()).decode())
                (client if end is server else server).sendall(data)


class Meter(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = ("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.reset()

    def reset(self):
        self.requests, self.received = [], []


@contextlib.contextmanager
def metered(port):
    with Meter(port) as meter:
        threading.Thread(target=meter.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield meter
        finally:
            meter.shutdown()
