from pathlib import Path

import pytest

from tests.support.product import index
from tests.support.tools import build_id, build_program, run
from tests.unwind.programs import HOSTED
from tests.unwind.support import native_core


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("crashing")
    return build_program(directory, "gcc -O2 -g -pthread", {"crash.c": HOSTED})


@pytest.fixture(scope="session")
def data(program):
    """A store with the program and the C library."""
    libc = Path(run("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    name = build_id(libc)
    debug = f"/usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug"
    index(program.parent / "data", program, libc, debug)
    return program.parent / "data"


@pytest.fixture(scope="session")
def core(program):
    return native_core(program, "plain")
