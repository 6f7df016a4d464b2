import pytest

from symserver.client.remote import RemoteSymbolizer
from symserver.wire.crashes.layouts import LayoutQuery, LayoutRequest
from tests.store.support import workers  # noqa: F401
from tests.support.tools import build_id, symbols
from tests.symbolize.conftest import bench  # noqa: F401


class Layouts:
    """The layouts at every byte of one function, and any other type of its build."""

    def __init__(self, client, program, function):
        self._client, self._id = client, build_id(program)
        self.start, size = symbols(program)[function]
        answer = self._ask(addresses=range(self.start, self.start + size))
        self.addresses, self.types, self.revision = answer.addresses, answer.types, answer.revision
        self.variables = {
            variable.name: variable for at in self.addresses for variable in at.frames[-1].variables
        }

    def type(self, key):
        if key not in self.types:
            return self._ask(types=[key], revision=self.revision).types[key]
        return self.types[key]

    def type_of(self, name):
        return self.types[self.variables[name].type]

    def _ask(self, addresses=(), **rest):
        query = LayoutQuery(self._id, list(addresses), **rest)
        [answer] = self._client.frame_layouts(LayoutRequest([query]))
        assert answer.reason is None
        return answer


@pytest.fixture(scope="module")
def client(bench):  # noqa: F811
    with RemoteSymbolizer(bench.server.url, 60) as client:
        yield client


@pytest.fixture
def layouts_of(bench, client):  # noqa: F811
    def layouts_of(program, function):
        bench.add(program.parent)
        return Layouts(client, program, function)

    return layouts_of
