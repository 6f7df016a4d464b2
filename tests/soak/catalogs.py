"""The soak's own view of the store, on either kind of catalog."""

import asyncio
import contextlib
import threading

from indexer.store.catalog.drivers.postgres import PostgresDatabase
from tests.retention.support import Bench
from tests.support.backends import Postgres, running


class SqliteBench(Bench):
    def __init__(self, data):
        super().__init__(data)
        self.flags = ["--data", data]
        self.open_with_catalog = f"{data}/catalog.sqlite-shm"


class PostgresBench(Bench):
    open_with_catalog = "socket:"

    def __init__(self, data, url, loop):
        super().__init__(data)
        self.flags = ["--data", data, "--catalog", url]
        self._url, self._loop = url, loop
        self._database = self._wait(PostgresDatabase.open(url))

    def sql(self, query, *parameters, timeout=None):
        async def write():
            async with self._database.transaction() as transaction:
                return await transaction.fetch(query, *parameters)

        # A read must take no lock, since it looks at what a stopped writer has done so far.
        is_read = query.startswith("SELECT")
        return self._wait(self._database.fetch(query, *parameters) if is_read else write())

    def run(self, *arguments, **options):
        return super().run(*arguments, "--catalog", self._url, **options)

    def close(self):
        self._wait(self._database.close())

    def _wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


@contextlib.contextmanager
def postgres_bench(data):
    with running(Postgres) as server, contextlib.closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            with contextlib.closing(PostgresBench(data, server.new_catalog(), loop)) as bench:
                yield bench
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
