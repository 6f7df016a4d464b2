"""The units, as far as they can be checked without a running systemd."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.conftest import DEPLOY
from tests.support.product import Server, wait_until
from tests.support.tools import address_of, build_id, build_program, run

PROGRAM = Path(sys.executable).with_name("symserver")
SERVICES = ["symserver.service", "symserver-index.service"]


def setting(unit, name):
    return re.search(rf"^{name}=(.*)", (DEPLOY / unit).read_text(), re.MULTILINE)[1]


def localized(text, directory):
    """With this installation's program, and with every other path inside `directory`."""
    text = text.replace("/opt/symserver/bin/symserver", str(PROGRAM))
    return re.sub(r"/(?:etc|var/lib|srv)/(?=sym)", f"{directory}/", text)


@pytest.fixture
def host(tmp_path):
    settings = localized((DEPLOY / "symserver.toml").read_text(), tmp_path)
    (tmp_path / "symserver.toml").write_text(settings.replace(":8002", ":0") + "workers = 1\n")
    sources = {"m.cc": "namespace n { int f(int x){ return x; } }\nint main(){ return n::f(0); }\n"}
    build_program(tmp_path / "symbols", "g++ -g", sources)
    return tmp_path


def test_systemd_accepts_the_units(tmp_path):
    units = [tmp_path / name for name in (*SERVICES, "symserver-index.timer")]
    for unit in units:
        unit.write_text(localized((DEPLOY / unit.name).read_text(), tmp_path))
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert done.returncode == 0 and "symserver" not in done.stderr, done.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", *units[:2])


def test_the_cron_entry_indexes_in_silence(host):
    entry = localized((DEPLOY / "symserver.cron").read_text().splitlines()[-1], host)
    assert run("sh", "-c", entry.split(maxsplit=6)[6] + " 2>&1") == ""
    assert list(host.glob("symserver/blobs/*/*"))


def system_calls(group):
    listed = re.findall(r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", group), re.M)
    return {call for name in listed for call in (system_calls(name) if name[0] == "@" else [name])}


def traced(unit, host):
    command = shlex.split(localized(setting(unit, "ExecStart"), host))
    unprivileged = ["setpriv", "--no-new-privs", "env", "PYTHONDONTWRITEBYTECODE=1"]
    return ["strace", "-f", "-qq", "-o", host / f"{unit}.trace", *unprivileged, *command]


def test_the_sandbox_allows_all_that_the_services_and_their_workers_do(host):
    serve, index = SERVICES
    program, log = host / "symbols/prog", host / "log"
    run(*traced(index, host))
    with log.open("w") as stderr:
        tracer = subprocess.Popen(traced(serve, host), stderr=stderr)
    try:
        port = wait_until(lambda: re.search(r"listening on .*:(\d+)", log.read_text()))[1]
        server = Server(tracer, log, int(port))
        answer = server.symbolize(build_id(program), [address_of(program, "_ZN1n1fEi")])
        assert answer["results"][0]["frames"][0]["function"] == "n::f(int)"
        assert server.get(f"/buildid/{build_id(program)}/debuginfo").body == program.read_bytes()
    finally:
        os.kill(int(run("pgrep", "-P", tracer.pid)), signal.SIGTERM)
        tracer.wait(60)

    for unit in SERVICES:
        trace = (host / f"{unit}.trace").read_text()
        assert "RLIMIT_DATA, {" in trace, "no worker was traced"
        calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M))
        assert calls - system_calls(setting(unit, "SystemCallFilter")) == set()
        families = set(re.findall(r"socket(?:pair)?\((AF_\w+)", trace))
        assert families - set(setting(unit, "RestrictAddressFamilies").split()) == set()
        assert not re.findall(r"mmap\(.*PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", trace)
        written = set(re.findall(r'openat\(AT_FDCWD, "([^"]+)", O_(?:WRONLY|RDWR)', trace))
        assert {path for path in written if not f"{path}/".startswith(f"{host}/symserver/")} <= {
            "/dev/null"
        }
