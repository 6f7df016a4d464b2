"""A store on any backends, for the commands and for calls in this process."""

import asyncio
import contextlib
import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

from indexer.base.limits import Limits
from indexer.store.backends import Backends
from indexer.store.catalog.tokens import Scope, Tokens
from indexer.store.store import open_store
from tests.support.product import serving, symserver


@dataclass(frozen=True)
class Place:
    data: Path
    catalog: str | None = None
    blobs: str | None = None
    minio: object = None

    def flags(self, prefix="--"):
        named = {"data": self.data, "catalog": self.catalog, "blobs": self.blobs}
        return [f"{prefix}{name}={value}" for name, value in named.items() if value]

    def node(self, name):
        """The same shared store, with a cache of its own."""
        return replace(self, data=self.data.with_name(name))

    def run(self, command, *arguments, **options):
        done = symserver(command, *self.flags(), *arguments, **options)
        assert "hunter2" not in done.stdout + done.stderr
        return done

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, **options).stdout)

    @contextlib.contextmanager
    def serving(self, *arguments, **settings):
        env = {(n if n.isupper() else f"SYMSERVER_{n.upper()}"): v for n, v in settings.items()}
        with serving(self.data, *self.flags(), "--workers=1", *arguments, env=env) as server:
            yield server
            assert "hunter2" not in server.log()

    def open(self):
        backends = Backends(self.catalog, self.blobs)
        options = {"cache_size": 1 << 30, "limits": Limits(), "create": True}
        return open_store(self.data, backends=backends, **options)

    def ask(self, question):
        async def ask():
            async with self.open() as store:
                return await question(store)

        return asyncio.run(ask())

    def token(self, name="admin"):
        """As a request's headers."""
        secret = self.ask(lambda store: Tokens(store.catalog.database).create(name, [Scope.ADMIN]))
        return {"Authorization": f"Bearer {secret}"}

    def _blob(self, content):
        digest = hashlib.sha256(content).hexdigest()
        return f"{self.blobs or self.data}/blobs/{digest[:2]}/{digest}.zst"

    def stored(self, content):
        path = self._blob(content)
        return self.minio.curl(path) if self.blobs else Path(path).read_bytes()

    def overwrite(self, content, stored):
        if self.blobs:
            (self.data / "new").write_bytes(stored)
            self.minio.curl(self._blob(content), "-T", self.data / "new")
        else:
            Path(self._blob(content)).write_bytes(stored)


def functions(module):
    return [frame["function"] for frame in module["results"][0]["frames"]]
