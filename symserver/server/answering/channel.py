"""Messages between two processes of a server, each of which may bring a socket along.

They are framed as a worker's are, because the first one is the job that a worker starts on.
"""

import asyncio
import pickle
import socket
from collections import deque
from collections.abc import Callable

from indexer.base.workers.worker import HEADER_SIZE
from symserver.server.answering.messages import ErrorPipe
from symserver.web.http.moving import MovedConnection

_WITH_SOCKET = (MovedConnection, ErrorPipe)
_READ_SIZE = 1 << 16
_READS_AT_ONCE = 64  # a read ends with the first message that has a socket


class Channel:
    """asyncio's transports cannot pass descriptors, so this reads and writes by itself."""

    def __init__(
        self, end: socket.socket, on_message: Callable[[object, socket.socket | None], None]
    ) -> None:
        self.closed = asyncio.Event()
        self._end = end
        self._on_message = on_message
        self._loop = asyncio.get_running_loop()
        self._unsent: deque[tuple[memoryview, socket.socket | None]] = deque()
        self._is_waiting_to_write = False
        self._received = bytearray()
        # None stands for one that was lost because this process had no descriptor to spare.
        self._sockets: deque[socket.socket | None] = deque()
        end.setblocking(False)
        self._loop.add_reader(end, self._read)

    @property
    def is_congested(self) -> bool:
        return bool(self._unsent)

    def send(self, message: object, attached: socket.socket | None = None) -> None:
        """Never waits. It closes our copy of `attached`."""
        payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        framed = len(payload).to_bytes(HEADER_SIZE, "little") + payload
        self._unsent.append((memoryview(framed), attached))
        if self.closed.is_set():
            self._drop_unsent()
        elif not self._is_waiting_to_write:
            self._write()

    def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            self._loop.remove_reader(self._end)
            self._loop.remove_writer(self._end)
            self._drop_unsent()
            for each in (self._end, *filter(None, self._sockets)):
                each.close()

    def _drop_unsent(self) -> None:
        while self._unsent:
            if attached := self._unsent.pop()[1]:
                attached.close()

    def _write(self) -> None:
        while self._unsent:
            data, attached = self._unsent[0]
            try:
                if attached is None:
                    sent = self._end.send(data)
                else:
                    sent = socket.send_fds(self._end, [data], [attached.fileno()])
                    attached.close()
            except ConnectionError:  # what the other process said before it ended is still read
                self._drop_unsent()
                break
            except OSError:  # the buffer is full, or too many descriptors are on their way
                break
            self._unsent.popleft()
            if sent < len(data):
                self._unsent.appendleft((data[sent:], None))
        if self._unsent and not self._is_waiting_to_write:
            self._loop.add_writer(self._end, self._write)
        elif self._is_waiting_to_write and not self._unsent:
            self._loop.remove_writer(self._end)
        self._is_waiting_to_write = bool(self._unsent)

    def _read(self) -> None:
        for _ in range(_READS_AT_ONCE):
            try:
                data, descriptors, flags, _ = socket.recv_fds(self._end, _READ_SIZE, 1)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                self.close()
                return
            if descriptors:
                self._sockets.append(arrived := socket.socket(fileno=descriptors[0]))
                arrived.set_inheritable(False)
            elif flags & socket.MSG_CTRUNC:
                self._sockets.append(None)
            self._received += data
            self._deliver()

    def _deliver(self) -> None:
        received = self._received
        while len(received) >= (
            end := HEADER_SIZE + int.from_bytes(received[:HEADER_SIZE], "little")
        ):
            message = pickle.loads(received[HEADER_SIZE:end])
            del received[:end]
            attached = self._sockets.popleft() if isinstance(message, _WITH_SOCKET) else None
            self._on_message(message, attached)
