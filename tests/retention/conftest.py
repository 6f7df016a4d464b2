import pytest

from tests.retention.support import NO_SOURCES, Bench, make_program
from tests.support.product import index
from tests.support.tools import shell


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    tree = tmp_path_factory.mktemp("programs")
    return [make_program(tree, number) for number in range(3)]


@pytest.fixture(scope="session")
def indexed(programs, tmp_path_factory):
    data = tmp_path_factory.mktemp("indexed")
    index(data, programs[0].path.parent, env=NO_SOURCES)
    return data


@pytest.fixture
def bench(indexed, tmp_path):
    """A store of the three programs."""
    shell(f"cp -a {indexed} data", tmp_path)
    return Bench(tmp_path / "data")
