"""Bounded load on a loopback server, from wrk."""

import dataclasses
import json
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.errors import require
from benchmarks.processes import background, output_of

_LONGEST_SECONDS = 600


class Outcome(NamedTuple):
    requests: int
    seconds: float
    refused: int  # answered with a status of 400 or more
    broken: int
    p50: float
    p99: float


@dataclasses.dataclass(frozen=True)
class Load:
    directory: Path
    requests: list[str]  # "PATH" for a GET, "PATH BODY" for a POST
    connections: int
    headers: Mapping[str, str]
    expected_text: str = ""
    expects_misses: bool = False

    def run(self, port: int, seconds: int) -> Outcome:
        return self._outcome(output_of(self._command(port, seconds)))

    def run_during(self, port: int, work: Callable[[], None]) -> Outcome:
        log = self.directory / "wrk.log"
        with background(self._command(port, _LONGEST_SECONDS), log) as process:
            work()
            process.send_signal(signal.SIGINT)
            process.wait(60)
        return self._outcome(log.read_text())

    def _command(self, port: int, seconds: int) -> list[object]:
        listing = self.directory / "requests"
        listing.write_text("\n".join(self.requests))
        return [
            *("wrk", "-t1", f"-c{self.connections}", f"-d{seconds}s", "--timeout", "60s"),
            *(f"-H{name}: {value}" for name, value in self.headers.items()),
            *("-s", Path(__file__).with_suffix(".lua"), f"http://127.0.0.1:{port}", "--", listing),
            *([self.expected_text] if self.expected_text else []),
        ]

    def _outcome(self, text: str) -> Outcome:
        require(text.rstrip().endswith("}"), f"wrk gave no result: {text}")
        outcome = Outcome(**json.loads(text.splitlines()[-1]))
        expected = outcome.requests if self.expects_misses else 0
        is_sound = outcome.requests and not outcome.broken and outcome.refused == expected
        require(is_sound, f"wrong answers under load: {outcome}")
        return outcome
