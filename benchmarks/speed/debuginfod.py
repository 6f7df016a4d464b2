"""The peer for indexing and downloads: elfutils' debuginfod."""

import contextlib
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.client import request
from benchmarks.errors import BenchmarkError, require
from benchmarks.isolation import free_port, has_only_loopback
from benchmarks.processes import Cost, PeakMemory, background, wait_until


class Debuginfod:
    def __init__(self, process: subprocess.Popen[bytes], port: int, log: Path) -> None:
        self.pid = process.pid
        self.port = port
        self._process = process
        self._log = log
        self._scans = 0
        self.first_scan = self._await_scan()

    def rescan(self) -> Cost:
        self._process.send_signal(signal.SIGUSR1)
        # It looks for the signal only once a second, and that wait is not part of its work.
        wait_until(self._has_begun_rescan, "debuginfod to begin its scan", 60)
        return self._await_scan()

    def total(self, name: str) -> float:
        return _total(self._metrics(), name)

    def _metrics(self) -> list[str]:
        if self._process.poll() is not None:
            raise BenchmarkError(f"debuginfod ended: {self._log.read_text()[-800:]}")
        try:
            return request(self.port, "/metrics").body.decode().splitlines()
        except ConnectionError:
            return []

    def _await_scan(self) -> Cost:
        self._scans += 1
        start = time.perf_counter()
        with PeakMemory(self.pid) as peak:
            wait_until(self._has_scanned, "debuginfod's scan")
            seconds = time.perf_counter() - start
        return Cost(seconds, peak.bytes)

    def _has_begun_rescan(self) -> bool:
        metrics = self._metrics()
        return (
            _total(metrics, 'thread_busy{role="traverse"}') > 0
            or _total(metrics, 'thread_work_total{role="traverse"}') > self._scans
        )

    def _has_scanned(self) -> bool:
        metrics = self._metrics()
        return (
            _total(metrics, 'thread_work_total{role="traverse"}') >= self._scans
            and _total(metrics, 'thread_work_pending{role="scan"}') == 0
            and _total(metrics, 'thread_busy{role="scan"}') == 0
        )


def _total(metrics: list[str], prefix: str) -> float:
    return sum(float(line.rpartition(" ")[2]) for line in metrics if line.startswith(prefix))


@contextlib.contextmanager
def debuginfod(state: Path, scanner_flag: str, path: Path) -> Iterator[Debuginfod]:
    """Yields once `path` is scanned. The index in `state` outlasts it; extracted files do not."""
    require(has_only_loopback(), "debuginfod listens everywhere, so it needs a private network")
    port, log = free_port(), state / "log"
    command = ["debuginfod", scanner_flag, "-t0", "-g0", "-p", port, "-d", state / "index", path]
    with (
        tempfile.TemporaryDirectory(dir=state) as extracted,
        background(command, log, {"TMPDIR": extracted}) as process,
    ):
        yield Debuginfod(process, port, log)
