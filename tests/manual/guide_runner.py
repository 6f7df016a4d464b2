"""Runs the commands of a guide as its reader would: in order, in one shell, in a clone.

Only `console` blocks are run. A command starts with `$ `, and goes on after a line that ends in a
backslash, or to the end of its here-document. The lines up to the next command are what it prints,
on stdout and stderr together. Every command must exit with 0.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.backends import reserved_port
from tests.support.product import wait_until

ROOT = Path(__file__).parents[2]
_SHOWN_ADDRESS = "127.0.0.1:8002"
_BLOCK = re.compile(r"^```console\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_STEP = re.compile(
    r"\$ (?P<command>.*<<'?END'?\n(?:.*\n)*?END\n|(?:.*\\\n)*.*\n)(?P<shown>(?:(?!\$ ).*\n)*)"
)


class Step(NamedTuple):
    line: int
    command: str
    shown: str


def steps_of(markdown):
    for block in _BLOCK.finditer(markdown):
        assert block[1].startswith("$ "), f"a console block starts with output:\n{block[1]}"
        for step in _STEP.finditer(markdown, *block.span(1)):
            yield Step(markdown.count("\n", 0, step.start()) + 1, step["command"], step["shown"])


class Shell:
    def __init__(self, process, directory, port):
        self._process, self._directory, self._address = process, directory, f"127.0.0.1:{port}"

    def run(self, command):
        """Its status and output. The port and TMPDIR are written as the reader would see them."""
        output, status = self._directory / "output", self._directory / "status"
        status.write_text("")
        command = command.replace(_SHOWN_ADDRESS, self._address)
        self._process.stdin.write(f"{{ {command}}} </dev/null >{output} 2>&1; echo $? >{status}\n")
        self._process.stdin.flush()
        wait_until(lambda: status.read_text() or self._process.poll() is not None, seconds=300)
        printed = output.read_text() if output.exists() else ""
        assert self._process.poll() is None, f"the shell ended at: {command}{printed}"
        printed = printed.replace(self._address, _SHOWN_ADDRESS)
        return int(status.read_text()), printed.replace(f"{self._directory}/tmp/", "/tmp/")


@contextlib.contextmanager
def readers_shell():
    """A bash in what looks like a clone after scripts/demo, with a home and a port of its own."""
    # gpg puts a socket under TMPDIR, and pytest's directories are too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="guide-") as name, reserved_port() as port:
        directory = Path(name).resolve()
        clone = directory / "clone"
        for made in (clone / ".venv", directory / "home", directory / "tmp"):
            made.mkdir(parents=True)
        (clone / ".venv/bin").symlink_to(Path(sys.executable).parent)
        for folder in ("deploy", "examples"):
            (clone / folder).symlink_to(ROOT / folder)
        environment = {"HOME": f"{directory}/home", "TMPDIR": f"{directory}/tmp", "LANG": "C.UTF-8"}
        environment |= {name: os.environ[name] for name in ("PATH", "SSL_CERT_FILE")}
        options = {"cwd": clone, "env": environment, "text": True, "start_new_session": True}
        with subprocess.Popen(["bash"], stdin=subprocess.PIPE, **options) as process:
            try:
                yield Shell(process, directory, port)
            finally:
                # After a failure the guide's server is still running, in the shell's own group.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
