"""Writes rows straight into a catalog, for the tests of what writers and readers see of each other.
The catalog never reads a blob, so these are a few bytes of text."""

import asyncio
import contextlib

from indexer.elf.identity import FACTS_VERSION, FileFacts
from indexer.store.catalog.origins import FileOrigin, OriginKind
from indexer.store.catalog.records import StoredFile
from tests.cluster.test_contract import publish


def new_file(store, build_id, label="", **facts):
    facts = {
        "version": FACTS_VERSION,
        "machine": 62,
        "is_debuginfo": True,
        "has_dwarf": True,
    } | facts
    digest = publish(store, f"{build_id} {label}".encode())
    origin = FileOrigin(OriginKind.UPLOAD, "name", 0)
    return StoredFile(digest, 1, 1, origin.kind.trust, FileFacts(build_id, **facts), origin)


async def add(store, build_id, label="", **facts):
    file = new_file(store, build_id, label, **facts)
    await store.catalog.record([file], [])
    return file


async def until(condition):
    while not await condition():
        await asyncio.sleep(0.01)


async def caught_up(store):
    """Returns once a poll that began after this call has ended. SQLite needs none."""
    database, now = store.catalog.database, asyncio.get_running_loop().time()
    while getattr(database, "_polled_at", now) < now:
        await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def held_open(store, write):
    """Runs `write` up to its first commit, which happens when the block ends."""
    database, reached, released = store.catalog.database, asyncio.Event(), asyncio.Event()
    transaction = database.transaction

    @contextlib.asynccontextmanager
    async def pausing(*arguments, **options):
        del database.transaction
        async with transaction(*arguments, **options) as inner:
            yield inner
            reached.set()
            await released.wait()

    database.transaction = pausing
    task = asyncio.create_task(write)
    task.add_done_callback(lambda _: reached.set())
    await reached.wait()
    try:
        yield task
    finally:
        released.set()
        await task


def on_two_nodes(place, steps):
    async def work(one):
        async with asyncio.timeout(60), place.open() as other:  # only a deadlock takes that long
            await asyncio.gather(caught_up(one), caught_up(other))
            await steps(one, other)

    place.ask(work)
