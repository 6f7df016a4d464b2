"""Runs Debian's debuginfod, which listens on every interface, where only loopback exists.

@in_private_network
def test_something(tmp_path):
    with debuginfod(tmp_path / "elfutils", "-F", tree) as theirs:
        assert theirs.get("/").status == 200
"""

import contextlib
import inspect
import os
import socket
import subprocess
import sys
import tempfile

from tests.support.product import Server, wait_until
from tests.support.tools import run

_INSIDE = "TESTS_IN_PRIVATE_NETWORK"


def in_private_network(test):
    """Runs the test, with its fixtures, in a new pytest in a network namespace of its own.

    Put it above any `parametrize`. Each case pays for a start of pytest, so prefer few.
    """
    if _INSIDE in os.environ:
        return test

    def outside(request, **_):
        _run_inside(request)

    outside.pytestmark = getattr(test, "pytestmark", [])
    names = ["request"]
    for mark in outside.pytestmark:
        if mark.name == "parametrize":
            given = mark.args[0]
            names += given.replace(",", " ").split() if isinstance(given, str) else given
    kind = inspect.Parameter.KEYWORD_ONLY
    outside.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    return outside


def _run_inside(request):
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    with tempfile.TemporaryDirectory() as directory:
        pytest = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider"]
        done = subprocess.run(
            [*unshare, *loopback, *pytest, f"--basetemp={directory}/t", request.node.nodeid],
            cwd=request.config.rootpath,
            env=environment | {_INSIDE: "1"},
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr


def require_private_network():
    assert _INSIDE in os.environ, "this test needs @in_private_network"
    links = run("ip", "-o", "link", "show", "up").splitlines()
    assert [link.split(": ")[1] for link in links] == ["lo"], links


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def metrics(server):
    """The value of each series, both spelled as the server spells them."""
    lines = server.get("/metrics").body.decode().splitlines()
    return dict(line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))


def wait_for_scan(server, number=1):
    """Waits as elfutils' own scripts do, for the scan of that number to end."""
    wanted = {
        "ready": "1",
        'thread_work_total{role="traverse"}': str(number),
        'thread_work_pending{role="scan"}': "0",
        'thread_busy{role="scan"}': "0",
    }
    wait_until(lambda: wanted.items() <= metrics(server).items())


@contextlib.contextmanager
def debuginfod(directory, *arguments, upstreams=(), env=None, port=None):
    """Yields a `Server`, once any paths among `arguments` are scanned. `directory` is its own."""
    require_private_network()
    directory.mkdir(parents=True, exist_ok=True)
    port = port or free_port()
    command = ["debuginfod", "-p", port, "-d", directory / "index.sqlite", "-t0", "-g0", "-c1"]
    # On a disk that is over three quarters full it drops extracted files, and misstates sizes.
    command.append("--fdcache-mintmp=0")
    own = {
        "DEBUGINFOD_URLS": " ".join(upstreams),
        "DEBUGINFOD_CACHE_PATH": directory / "cache",
        "TMPDIR": directory,
    }
    log_path = directory / "log"
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            list(map(str, [*command, *arguments])),
            stdout=log,
            stderr=log,
            env=os.environ | {name: str(value) for name, value in (own | (env or {})).items()},
        )
    server = Server(process, log_path, port)

    def ready():
        assert process.poll() is None, server.log()
        with contextlib.suppress(ConnectionError):
            return metrics(server).get("ready") == "1"

    try:
        wait_until(ready)
        if any(os.path.exists(str(word)) for word in arguments):
            wait_for_scan(server)
        yield server
    finally:
        process.kill()  # it takes seconds over SIGTERM, and has nothing to save
        process.wait(60)
