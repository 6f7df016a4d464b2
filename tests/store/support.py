"""Sample builds, and scans in the test's own process, which spare a start of the command."""

import asyncio
import contextlib
import hashlib
import os
import random
from pathlib import Path
from typing import NamedTuple

import pytest

from indexer.base.limits import Limits
from indexer.base.workers.pool import WorkerPool
from indexer.ingest.scanner import scan
from indexer.inputs.options import ScanOptions
from indexer.store.manifest import find_build
from indexer.store.store import open_store
from tests.support import archives, tools


class Sample(NamedTuple):
    build_id: str
    full: Path
    stripped: Path
    debug: Path

    def variant(self, number, padding=0):
        """The id and bytes of another build. `padding` bytes that do not compress follow it."""
        new_id = hashlib.sha1(str(number).encode()).digest()
        content = self.full.read_bytes().replace(bytes.fromhex(self.build_id), new_id)
        return new_id.hex(), content + random.Random(number).randbytes(padding)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    program = tools.build_program(tmp_path_factory.mktemp("sample"))
    return Sample(tools.build_id(program), program, *tools.split_program(program))


def blob_path(data, content):
    digest = hashlib.sha256(content).hexdigest()
    return data / "blobs" / digest[:2] / f"{digest}.zst"


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0xFF
    path.write_bytes(content)


class Indexer:
    def __init__(self, runner, pool, data):
        self._runner, self._pool, self.data = runner, pool, data

    def ask(self, question, **limits):
        async def ask():
            options = {"cache_size": 1 << 30, "limits": Limits(**limits), "create": True}
            async with open_store(self.data, **options) as store:
                return await question(store)

        return self._runner.run(ask())

    def scan(self, *paths, limits=None, **options):
        paths, options = list(map(str, paths)), ScanOptions(**options)
        return self.ask(lambda store: scan(store, self._pool, paths, options), **(limits or {}))

    def build(self, build_id):
        return self.ask(lambda store: find_build(store.catalog, build_id))

    def content(self, build_id, role="debuginfo"):
        """The file that was chosen for the role, as the zstd tool reads it from the store."""
        build = self.build(build_id)
        if not (file := build and getattr(build, role)):
            return None
        return archives.run("zstd", "-dc", *self.data.glob(f"blobs/*/{file.digest}.zst"))


@pytest.fixture(scope="session")
def workers():
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        pool = WorkerPool(2, 1 << 30)
        yield runner, pool
        runner.run(pool.close())


@pytest.fixture
def indexer(workers, tmp_path):
    return Indexer(*workers, tmp_path / "data")


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


def children_of(parent):
    children = []
    with contextlib.suppress(OSError):  # the process has ended
        for thread in os.listdir(f"/proc/{parent}/task"):
            with contextlib.suppress(OSError):  # the thread has ended
                children += Path(f"/proc/{parent}/task/{thread}/children").read_text().split()
    return list(map(int, children))


def workers_of(command):
    """A command's only child is its fork server, and the workers are that one's children."""
    return [pid for child in children_of(command) for pid in children_of(child)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
