import pytest

from tests.support.product import index, serving


class Bench:
    """A running server, and a way to add to its store."""

    def __init__(self, data, server):
        self.data = data
        self.server = server
        self.symbolize = server.symbolize

    def add(self, *paths):
        assert index(self.data, *paths)["failed"] == []


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    data = tmp_path_factory.mktemp("store")
    with serving(data, env={"SYMSERVER_PREPARE_AFTER": 0}) as server:
        yield Bench(data, server)
