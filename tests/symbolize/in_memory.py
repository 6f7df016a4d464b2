"""Reads a program's tables in this process, without a store."""

from indexer.base.limits import Limits
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables.build_reader import BuildReader


class Reader(BuildReader):
    def __init__(self, content, manifest):
        super().__init__(Storage(None, None, None, Limits()), manifest, None)
        self.content = lambda digest: content
        self.derive = lambda key, build: build()


def manifest_with(tables):
    return Manifest("prog", "prog", "prog", "prog", {}, "revision", embedded_tables=tables)
