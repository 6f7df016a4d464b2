import pytest

from tests.federation.support import read_build, scripted
from tests.support import product, tools


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return tools.build_program(tmp_path_factory.mktemp("program"), "gcc -O2 -g -rdynamic")


@pytest.fixture(scope="session")
def original(program):
    return read_build(program)


@pytest.fixture
def build(original):
    return original.another()


@pytest.fixture(scope="session")
def upstream():
    with scripted() as server:
        yield server


@pytest.fixture(scope="session")
def server(upstream, tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    url = upstream.url.replace("//", "//user:secret-word@")
    (directory / "config.toml").write_text(
        f'upstreams = [{{ url = "{url}", headers = {{ X-Api-Key = "secret-key" }} }}]\n'
        'max_upstream_size = "1MB"\nworkers = 1\n'
    )
    with product.serving(directory / "data", "--config", directory / "config.toml") as server:
        yield server
        assert "secret" not in server.log()
