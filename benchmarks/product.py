"""Drives symserver as its users do: the installed command, and HTTP."""

import contextlib
import dataclasses
import json
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from benchmarks.client import request
from benchmarks.errors import require
from benchmarks.processes import Cost, PeakMemory, background, measure, output_of, wait_until

COMMAND = shutil.which("symserver", path=Path(sys.executable).parent) or "symserver"


def symbolize_body(build_id: str, addresses: list[int], **options: object) -> bytes:
    module = {"build_id": build_id, "addresses": addresses}
    return json.dumps({"modules": [module], **options}).encode()


def only_module(body: bytes, address_count: int) -> dict[str, Any]:
    module: dict[str, Any] = json.loads(body)["modules"][0]
    complaint = f"{module['build_id']} is {module['status']}: {module.get('hint')}"
    require(module["status"] == "found", complaint)
    require(len(module["results"]) == address_count, "symserver left addresses out")
    return module


@dataclasses.dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def symbolize(
        self, build_id: str, addresses: list[int], **options: object
    ) -> tuple[Cost, dict[str, Any]]:
        body = symbolize_body(build_id, addresses, **options)
        with PeakMemory(self.pid) as peak:
            reply = request(self.port, "/symbolize", body, {"Content-Type": "application/json"})
        require(reply.status == 200, f"/symbolize answered {reply.status}: {reply.body[:200]!r}")
        return Cost(reply.seconds, peak.bytes), only_module(reply.body, len(addresses))


@dataclasses.dataclass(frozen=True)
class Store:
    directory: Path
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def log(self) -> Path:
        return self.directory.with_name(f"{self.directory.name}.log")

    def index(self, *paths: Path, prepare: bool = False) -> tuple[Cost, dict[str, Any]]:
        flags = ["--json", "--prepare"] if prepare else ["--json"]
        cost, summary = measure(
            [COMMAND, "index", "--data", self.directory, *flags, *paths], env=self.env
        )
        return cost, json.loads(summary)

    def status(self) -> dict[str, Any]:
        return dict(
            json.loads(
                measure([COMMAND, "status", "--data", self.directory, "--json"], env=self.env)[1]
            )
        )

    def new_token(self, scope: str) -> str:
        create = [COMMAND, "token", "--data", self.directory, "create", "ci", "--scope", scope]
        return output_of(create, env=self.env).strip()

    def derived_files(self) -> set[Path]:
        return set(self.directory.glob("cache/*/*"))

    def drop_derived_files(self, keep: Set[Path] = frozenset()) -> None:
        for path in self.derived_files() - keep:
            path.unlink()

    @contextlib.contextmanager
    def serving(self, **settings: object) -> Iterator[Server]:
        log = self.log
        command = [COMMAND, "serve", "--data", self.directory, "--listen", "127.0.0.1:0"]
        env = {f"SYMSERVER_{name.upper()}": str(value) for name, value in settings.items()}
        with background(command, log, {**self.env, **env}) as process:

            def ports() -> list[str]:
                require(process.poll() is None, f"symserver ended: {log.read_text()}")
                return re.findall(r"listening on http://127\.0\.0\.1:(\d+)", log.read_text())

            wait_until(ports, "symserver to listen", 60)
            server = Server(process.pid, int(ports()[0]))
            require(request(server.port, "/healthz").status == 200, "symserver is not healthy")
            yield server
