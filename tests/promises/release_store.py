"""A store as a release left it, made again without running any of the product.

The catalog is loaded from a dump of one that the release wrote. Only what differs between machines
is filled in: the tree's path, the inodes and times of its files, and the sizes that zstd gives.
"""

import contextlib
import json
import re
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from tests.promises import builds, formats
from tests.support.product import serving, symserver
from tests.support.tools import write_files

RECORDED = Path(__file__).with_name("recorded")
RELEASES = ("0.1.0", "0.2.0")
PINNED = builds.BUILDS["deb-1.0"]
PINNED_AHEAD = "ab" * 20  # No file has this build-id.
TOKEN_SCOPES = {"ci": ["upload"], "reader": ["read"]}


@dataclass(frozen=True)
class Store:
    """`catalog` and `blobs` are URLs, or None for SQLite and a directory in `data`."""

    data: Path
    tree: Path
    catalog: str | None = None
    blobs: str | None = None
    env: dict = field(default_factory=dict)
    tokens: dict = field(default_factory=dict)  # Each token's secret, by its name.

    @classmethod
    def empty(cls, directory, postgres=None, minio=None):
        directory = directory.resolve()
        tree = builds.write_tree(directory / "tree")
        config = f"source_maps = [{json.dumps(builds.SOURCE_MAP.format(tree=tree))}]\n"
        write_files(directory, {"config.toml": config})
        env = {"SYMSERVER_CONFIG": directory / "config.toml", "SYMSERVER_WORKERS": 1}
        if postgres is None:
            return cls(directory / "data", tree, env=env)
        catalog, blobs = postgres.new_catalog(), minio.new_blobs()
        env |= minio.env | {"SYMSERVER_CATALOG": catalog, "SYMSERVER_BLOBS": blobs}
        return cls(directory / "data", tree, catalog, blobs, env)

    def run(self, command, *arguments, **options):
        return symserver(command, "--data", self.data, *arguments, env=self.env, **options).stdout

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, **options))

    def serving(self, *arguments, **settings):
        env = {f"SYMSERVER_{name.upper()}": value for name, value in settings.items()}
        return serving(self.data, *arguments, env=self.env | env)

    def bearer(self, name):
        return {"Authorization": f"Bearer {self.tokens[name]}"}


def dump_path(is_shared, release):
    return RECORDED / f"catalog-{release}-{'postgres' if is_shared else 'sqlite'}.sql"


def fingerprint(path):
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def make_release_store(directory, postgres=None, minio=None, release=RELEASES[0]):
    """On SQLite, or with both servers on PostgreSQL and S3. No later code has opened it yet."""
    store = Store.empty(directory, postgres, minio)
    dump = dump_path(postgres is not None, release).read_text()
    store.tokens.update(re.findall(r"(?m)^-- The secret of the token (\w+) is (\w+)\.$", dump))
    contents = builds.contents()
    blobs = {key: formats.blob(contents[key], release) for key in contents if key in dump}
    dump = re.sub(r"@stored:(\w+)@", lambda found: str(len(blobs[found[1]])), dump)
    dump = re.sub(r"@fingerprint:(.+?)@", lambda found: fingerprint(store.tree / found[1]), dump)
    dump = dump.replace("@tree@", str(store.tree).replace("'", "''"))
    files = {f"blobs/{digest[:2]}/{digest}.zst": blob for digest, blob in blobs.items()}
    if postgres is None:
        write_files(store.data, files | {"catalog.reserve": bytes(4 << 20)})
        with contextlib.closing(sqlite3.connect(store.data / "catalog.sqlite")) as connection:
            connection.executescript(dump)
        return store
    postgres.sql(store.catalog, dump)
    files["store-id"] = re.search(r"'store_id', '(\w+)'", dump)[1]
    staged = write_files(directory / "bucket", files)
    for name in files:
        minio.curl(f"{store.blobs}/{name}", "-T", staged / name)
    return store
