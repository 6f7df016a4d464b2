"""A script may run the command once for each address, so what it loads counts."""

import subprocess
import sys

import pytest

from tests.support import product, tools

HEAVY = {"aiohttp", "asyncio", "sqlite3", "elftools", "multiprocessing", "subprocess", "tempfile"}
HEAVY |= {"http.client", "email", "ssl", "encodings.idna", "logging", "json", "tomllib"}
HEAVY |= {"dataclasses", "inspect", "typing_extensions"}
ONLY_FOR_FILES = {"hashlib", "zstandard", "isal", "pathlib", "indexer.elf.file", "queue"}
ONLY_FOR_MORE = {"shutil", "symserver.wire.typed_symbols", "symserver.wire.crashes.probes"}


def run_main(module, *arguments, before="", after=""):
    script = f"import sys\n{before}\nfrom {module} import main\nstatus = main()\n{after}"
    command = [sys.executable, "-c", f"{script}\nsys.exit(status)", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    data = tmp_path_factory.mktemp("store")
    program = tools.build_program(tmp_path_factory.mktemp("program"))
    product.index(data, program)
    with product.serving(data, "--workers=1") as server:
        yield server.url, program


@pytest.mark.parametrize("way", ["build-id", "addr2line", "llvm-symbolizer"])
def test_asking_a_server_loads_nothing_heavy(served, way, monkeypatch):
    url, program = served
    monkeypatch.setenv("SYMSERVER_SERVER", url)
    module, unwanted, arguments = "symserver.cli.main", HEAVY, ["symbolize", "-fi", "-e", program]
    if way == "build-id":
        arguments = ["symbolize", "--build-id", tools.build_id(program)]
        unwanted = HEAVY | ONLY_FOR_FILES | ONLY_FOR_MORE
    elif way == "llvm-symbolizer":
        module, arguments = "symserver.cli.compat.llvm_symbolizer", ["--obj", program]
    # What Python's own start has loaded, as for an editable install, is not the command's doing.
    done = run_main(
        *(module, *arguments, hex(tools.address_of(program, "leaf"))),
        before="earlier = set(sys.modules)",
        after="print(*sys.modules.keys() - earlier)",
    )
    words = set(done.stdout.split())
    assert {"twice", "symserver.client.remote"} <= words, done.stderr
    assert not unwanted & words


def test_the_quick_end_loses_no_output_thread_or_exit_handler(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = run_main(
        *("symserver.cli.main", "symbolize", "0x1"),
        before="import atexit, threading; atexit.register(print, 'handler', end='')",
        after="threading.Timer(0.05, print, ['thread']).start()",
    )
    assert (done.returncode, done.stdout) == (2, "thread\nhandler")
    assert "say which build" in done.stderr
