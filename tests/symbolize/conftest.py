import pytest

from tests.store.support import Indexer, workers  # noqa: F401
from tests.support.product import serving


class Bench:
    """A running server, and a way to add to its store."""

    def __init__(self, indexer, server):
        self._indexer = indexer
        self.data = indexer.data
        self.server = server
        self.symbolize = server.symbolize

    def add(self, *paths):
        assert self._indexer.scan(*paths).failed == []


@pytest.fixture(scope="module")
def bench(workers, tmp_path_factory):  # noqa: F811
    data = tmp_path_factory.mktemp("store")
    with serving(data, env={"SYMSERVER_PREPARE_AFTER": 0}) as server:
        yield Bench(Indexer(*workers, data), server)
