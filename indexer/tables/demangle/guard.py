"""Runs LLVM's demanglers so that no name can exhaust or crash the caller.

They have no limits of their own: each back-reference can double the output, and nesting uses the
C stack. Names that are too simple for either are demangled here, and the others in a child
process, which runs `child.py`.
"""

import contextlib
import os
import re
import subprocess
import sys
import threading
from typing import IO, cast

from indexer.base.errors import WorkerError
from indexer.tables.demangle import child

_LONGEST_SIMPLE_NAME = 1024
# A name is simple if its length, doubled once for each back-reference, stays within this.
_LARGEST_EXPANSION = 1 << 24
_CXX_REFERENCE = re.compile(r"[ST][0-9A-Z]*_")
_RUST_REFERENCE = re.compile(r"B[0-9A-Za-z]*_")
_PACK_EXPANSION = re.compile(r"Dp|s[pZ]|f[lrLR]")
# Once this many names of a build have exceeded a limit, we take it to be made to waste time.
_MOST_OVER_LIMIT = 8
_HARMLESS = 64


def _is_simple(name: str) -> bool:
    size = len(name)
    if size > _LONGEST_SIMPLE_NAME:
        return False
    if name.startswith("_R"):
        # A binder lists as many lifetimes as the name has bytes, and references may circle.
        return size * size << len(_RUST_REFERENCE.findall(name)) <= _LARGEST_EXPANSION
    if "J" not in name and size << name.count("_") <= _LARGEST_EXPANSION:  # most names
        return True
    doublings = len(_CXX_REFERENCE.findall(name))
    if "J" in name:  # an argument pack, for each element of which a pattern is repeated
        doublings += size.bit_length() * len(_PACK_EXPANSION.findall(name))
    return size << doublings <= _LARGEST_EXPANSION


class _Child:
    """Starts on first use. It exits when this process does, because its input is then closed."""

    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)  # a fork must start a child of its own

    def _forget(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def ask(self, name: bytes) -> bytes:
        """Returns the line that the child answers with, or b"" if the name killed the child."""
        with self._lock:
            if self._process is not None and self._process.poll() is not None:
                self._stop(self._process)
            process = self._process = self._process or self._start()
            answer = b""
            try:
                requests = cast(IO[bytes], process.stdin)
                requests.write(name + b"\n")
                requests.flush()
                answer = cast(IO[bytes], process.stdout).readline()
            except BrokenPipeError:
                pass
            finally:
                if not answer.endswith(b"\n"):
                    answer = b""
                    self._stop(process)
            return answer

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", child.__file__]
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        if cast(IO[bytes], process.stdout).readline() != child.READY:
            self._stop(process)
            raise WorkerError("the process that demangles names did not start")
        return process

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        self._process = None
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()


_CHILD = _Child()


def start_child() -> None:
    """Starts the child now, which takes longer than demangling the names of many stacks."""
    _CHILD.ask(b"")


class GuardedDemangler:
    """Demangles the C++ and Rust v0 names of one build."""

    def __init__(self) -> None:
        self._over_limit = 0

    def demangle(self, name: str) -> str | None:
        # After too many costly names, try only those that are too short to be costly.
        if self._over_limit >= _MOST_OVER_LIMIT and (len(name) > _HARMLESS or not _is_simple(name)):
            return None
        if not name.isprintable():
            return None
        answer = child.answer(name) if _is_simple(name) else _CHILD.ask(name.encode())
        if answer in (b"", child.TOO_LONG):
            self._over_limit += 1
            return None
        return answer[:-1].decode() or None
