"""Runs programs, and measures their time and the peak memory of their process trees."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.errors import BenchmarkError, require

Command = Sequence[object]
_SAMPLE_INTERVAL = 0.02
_SAMPLING_SHARE = 0.03  # of one core


class Cost(NamedTuple):
    seconds: float
    memory: int


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The caller's own servers, proxies and settings must not take part."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SYMSERVER_", "DEBUGINFOD_")) and "proxy" not in name.lower()
    }
    return kept | {"DEBUGINFOD_URLS": "", "LC_ALL": "C.UTF-8"} | dict(extra or {})


def process_tree(pid: int) -> list[int]:
    found = [pid]
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                found += process_tree(int(child))
    return found


def _status_bytes(pid: int, field: str, file: str = "status") -> int:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/{file}").read_text().splitlines():
            if line.startswith(field):
                return int(line.split()[1]) * 1024
    return 0


def resident_memory(pid: int) -> int:
    return _status_bytes(pid, "VmRSS:")


def private_memory(pid: int) -> int:
    """Without mapped files, which the kernel takes back as it likes. A page that forks share is
    divided among them."""
    return _status_bytes(pid, "Pss_Anon:", "smaps_rollup")


def proportional_memory(pid: int) -> int:
    """A page that several processes share is divided among them."""
    return _status_bytes(pid, "Pss:", "smaps_rollup")


class PeakMemory:
    """The most memory that a process tree held. Workers are forks that share many pages, so the
    sum is of proportional set sizes, in which a shared page counts once."""

    def __init__(self, pid: int) -> None:
        self._interval = _SAMPLE_INTERVAL
        self.bytes = 0
        self._pid = pid
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> "PeakMemory":
        self._sample()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._sample()

    def _watch(self) -> None:
        while not self._stop.wait(self._interval):
            self._sample()

    def _sample(self) -> None:
        start = time.thread_time()
        self.bytes = max(self.bytes, sum(map(proportional_memory, process_tree(self._pid))))
        # The kernel walks every page for this figure, on a core that the measured program needs.
        spent = time.thread_time() - start
        self._interval = max(_SAMPLE_INTERVAL, spent / _SAMPLING_SHARE)


def measure(
    command: Command, stdin: str = "", env: Mapping[str, str] | None = None
) -> tuple[Cost, str]:
    """The streams are files, so that the program never waits for this one."""
    words = list(map(str, command))
    with (
        tempfile.TemporaryFile("w+") as source,
        tempfile.TemporaryFile("w+", errors="backslashreplace") as out,
        tempfile.TemporaryFile("w+", errors="backslashreplace") as err,
    ):
        source.write(stdin)
        source.seek(0)
        start = time.perf_counter()
        with (
            subprocess.Popen(
                words, stdin=source, stdout=out, stderr=err, env=environment(env)
            ) as process,
            PeakMemory(process.pid) as peak,
        ):
            process.wait()
            seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        require(process.returncode == 0, f"{' '.join(words)[:200]} failed: {err.read()[-800:]}")
        return Cost(seconds, peak.bytes), out.read()


def output_of(command: Command, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    return measure(command, stdin, env)[1]


@contextlib.contextmanager
def background(
    command: Command, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as stream:
        process = subprocess.Popen(
            list(map(str, command)), stdout=stream, stderr=stream, env=environment(env)
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def wait_until(condition: Callable[[], object], what: str, seconds: float = 1800) -> None:
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        if waited > seconds:
            raise BenchmarkError(f"waited in vain for {what}")
        # Backs off, so that polling neither slows a long job nor blurs a short one.
        time.sleep(min(0.2, 0.005 + waited / 100))
