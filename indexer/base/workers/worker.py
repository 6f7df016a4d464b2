"""The program that a worker process runs. `pool.py` is the other end of its socket.

A message is an 8-byte length and a pickle. The pool sends `(function, arguments)`; the worker
answers with any number of `("progress", n)` and `("question", value)`, then `("result", value)` or
`("error", Error)`. The pool answers a question with a result or an error too.
"""

import errno
import gc
import os
import pickle
import resource
import socket
import sys
import threading
import traceback
from typing import Any

from indexer.base.errors import Error, LimitError, WorkerError

HEADER_SIZE = 8

_channel: socket.socket | None = None


def report_progress(amount: int) -> None:
    """Tells whoever started the running job how far it has come. Does nothing outside a worker."""
    if _channel is not None:
        _send(_channel, ("progress", amount))


def ask_parent(question: object) -> Any:
    """Has the parent call this job's `on_question`, and returns or raises what that does."""
    if _channel is None:
        raise WorkerError("only a worker has a parent to ask")
    _send(_channel, ("question", question))
    kind, value = pickle.loads(_receive(_channel))
    if kind == "error":
        raise value
    return value


def parent_channel() -> socket.socket:
    """For a job that never returns, and that has messages of its own to exchange."""
    assert _channel is not None
    return _channel


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether a failed allocation caused `error`, however the library that met it reports that."""
    is_space_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        # Our own messages are not searched, because they may quote names from an input.
        if not isinstance(error, Error | OSError):
            words = str(error)
            if "not enough memory" in words:  # zstd
                return True
            if is_space_limited and ("start new thread" in words or "map segment" in words):
                return True
        error = error.__cause__
    return False


def memory_refusal() -> str:
    """Says which limit an allocation in this process has run into."""
    private, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    limit = "max_worker_memory"
    if private == ceiling != resource.RLIM_INFINITY:
        limit = f"the limit on data (ulimit -d {ceiling >> 10})"
    if address_space != resource.RLIM_INFINITY:
        outer = f"the limit on address space (ulimit -v {address_space >> 10})"
        # Mapped files count towards it too, so it may be the cause even when it is the larger one.
        limit = f"{limit} or {outer}" if 0 <= private < address_space else outer
    return f"needs more memory than {limit} allows"


def _receive(channel: socket.socket) -> bytearray:
    def read(size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := channel.recv_into(rest)):
                raise ConnectionResetError
            rest = rest[count:]
        return data

    return read(int.from_bytes(read(HEADER_SIZE), "little"))


def _send(channel: socket.socket, message: tuple[str, object]) -> None:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    channel.sendall(len(payload).to_bytes(HEADER_SIZE, "little"))
    channel.sendall(payload)


def _run(payload: bytearray) -> tuple[str, object]:
    try:
        function, arguments = pickle.loads(payload)
        return "result", function(*arguments)
    except Exception as error:
        if not isinstance(error, LimitError) and is_out_of_memory(error):
            return "error", LimitError(memory_refusal())
        if isinstance(error, Error):
            return "error", error
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}:{place.lineno}"
        return "error", WorkerError(f"a bug in symserver: {error!r} at {where}")


def _exit_with_parent() -> None:
    # Only the parent holds this pipe open, so the read returns however the parent ends.
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main(descriptor: int, memory_limit: int, niceness: int) -> None:
    global _channel
    _channel = socket.socket(fileno=descriptor)
    # We limit RLIMIT_DATA because RLIMIT_AS would also count read-only maps of derived files.
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if ceiling != resource.RLIM_INFINITY:
        memory_limit = min(memory_limit, ceiling)
    resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, ceiling))
    os.nice(niceness)
    # Jobs make millions of small objects and hardly any cycles, so frequent collection is wasted.
    gc.set_threshold(100_000)
    threading.stack_size(1 << 20)  # stacks count against the limit, used or not
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        while True:
            _send(_channel, _run(_receive(_channel)))
    except ConnectionError:
        pass  # the parent is gone, so there is nobody to report to
