"""Starts `symserver debuginfod`, and makes programs that differ only in their build-id."""

import contextlib
import os
import subprocess

from tests.support import tools
from tests.support.elfutils import free_port, require_private_network, wait_for_scan
from tests.support.product import COMMAND, Server, wait_until


@contextlib.contextmanager
def swapped_in(home, *arguments, env=None, scans=True, everywhere=False):
    """On loopback; with `everywhere`, which needs the private network, on its default address."""
    port = 8002 if everywhere else free_port()
    if everywhere:
        require_private_network()
    where = [] if everywhere else ["--listen-address", "127.0.0.1", "-p", port]
    home.mkdir(exist_ok=True)
    environment = os.environ | {"HOME": home, "TMPDIR": home} | (env or {})
    with (home / "log").open("wb") as log:
        process = subprocess.Popen(
            list(map(str, [*COMMAND, "debuginfod", *where, "-c1", *arguments])),
            stderr=log,
            env={name: str(value) for name, value in environment.items()},
        )
    server = Server(process, home / "log", port)
    try:
        wait_until(lambda: "listening on" in server.log() or process.poll() is not None)
        assert process.poll() is None, server.log()
        if scans:
            wait_for_scan(server)
        yield server
    finally:
        process.terminate()
        process.wait(60)
    assert process.returncode == 0 and "Traceback" not in server.log(), server.log()


class Copies:
    """Copies of one program. The build-id of each follows from its name."""

    def __init__(self, program):
        self.program = program
        self._content = program.read_bytes()
        self._id = bytes.fromhex(tools.build_id(program))

    def id_of(self, name):
        return name.encode().ljust(len(self._id), b"_").hex()

    def named(self, name):
        return self._content.replace(self._id, bytes.fromhex(self.id_of(name)))

    def served(self, server, names):
        paths = {name: f"/buildid/{self.id_of(name)}/debuginfo" for name in names}
        return {name for name, path in paths.items() if server.get(path).status == 200}
