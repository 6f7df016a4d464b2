from types import SimpleNamespace

import pytest

from tests.profiles.support import SOURCE, folded, record
from tests.support.product import index
from tests.support.tools import run, shell, write_files


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """Stripped programs, a store with their symbols, and a recording with frame pointers."""
    directory = write_files(tmp_path_factory.mktemp("host"), {"p.c": SOURCE})
    shell(
        """mkdir full
        gcc -O3 -g -fno-omit-frame-pointer p.c -o full/first
        gcc -O2 -g -fno-omit-frame-pointer -no-pie p.c -o full/second
        strip full/first -o first; strip full/second -o second""",
        directory,
    )
    store = directory / "store"
    index(store, directory / "full", run("gcc", "-print-file-name=libc.so.6").strip())
    recording = record(directory, "plain.data", "-g")
    stacks, summary = folded(store, recording)
    return SimpleNamespace(
        directory=directory, store=store, recording=recording, stacks=stacks, summary=summary
    )
