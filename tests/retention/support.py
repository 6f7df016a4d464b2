import asyncio
import contextlib
import hashlib
import json
import os
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from indexer.base.limits import Limits
from indexer.store.blobs.protocol import stage
from indexer.store.store import open_store
from tests.support.product import symserver
from tests.support.tools import run

DAY = 86400
NO_SOURCES = {"SYMSERVER_INDEX_SOURCES": "false"}


class Program(NamedTuple):
    path: Path
    id: str


def make_program(directory, number, *flags, extra=""):
    program = Program(directory / f"prog{number}", f"{number + 160:02x}" * 20)
    source = f"{extra}\nint main(void) {{ return {number}; }}\n"
    link = f"-Wl,--build-id=0x{program.id}"
    run("gcc", "-g", *flags, link, "-xc", "-", "-o", program.path, input=source, cwd=directory)
    return program


def digest_of(item):
    content = item if isinstance(item, bytes) else getattr(item, "path", item).read_bytes()
    return hashlib.sha256(content).hexdigest()


class Bench:
    def __init__(self, data):
        self.data = data

    def sql(self, query, *parameters, timeout=60):
        path = self.data / "catalog.sqlite"
        with contextlib.closing(sqlite3.connect(path, timeout=timeout)) as catalog, catalog:
            return catalog.execute(query, parameters).fetchall()

    def age(self, item, days):
        """As if it had been indexed that long ago."""
        when = int(time.time() - days * DAY)
        self.sql("UPDATE files SET added_at = ? WHERE digest = ?", when, digest_of(item))

    def blob(self, item):
        digest = digest_of(item)
        return self.data / "blobs" / digest[:2] / f"{digest}.zst"

    def blobs(self):
        return set(self.data.glob("blobs/*/*"))

    def holds_only(self, *items):
        return self.blobs() == set(map(self.blob, items))

    def size(self, *items):
        return sum(self.blob(item).stat().st_size for item in items)

    def put_blob(self, content, days=0):
        """A blob without a row."""
        path = self.blob(content)
        path.parent.mkdir(exist_ok=True)
        staged = stage([content], path, 3, None)
        os.utime(path, (time.time() - days * DAY,) * 2)
        return staged

    def run(self, *arguments, **options):
        return symserver(*arguments, "--data", self.data, **options)

    def gc(self, *arguments):
        return json.loads(self.run("gc", "--json", *arguments).stdout)

    def gc_as_foretold(self, *arguments):
        """The deleted build-ids. The dry run must say the same, and both what the disk says."""
        before = {path: path.stat().st_size for path in self.blobs()}
        foretold = self.gc("--dry-run", *arguments)
        assert self.blobs() == before.keys()
        report = self.gc(*arguments)
        assert report == foretold
        assert report["freed_size"] == sum(before[path] for path in before.keys() - self.blobs())
        return [build["build_id"] for build in report["deleted"]]

    def open(self):
        return open_store(self.data, cache_size=1 << 30, limits=Limits(), create=False)

    def with_store(self, work):
        async def main():
            async with self.open() as store:
                return await work(store)

        return asyncio.run(main())
