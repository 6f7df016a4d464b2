import pytest

from tests.store.support import sample, tree  # noqa: F401
from tests.support import archives, product, tools


@pytest.fixture(scope="session")
def large(sample):  # noqa: F811
    """More than a socket's buffers hold, so a client can leave in the middle of it."""
    return sample.variant(1, padding=12_000_000)


@pytest.fixture(scope="session")
def pool_directory(tmp_path_factory, sample, large):  # noqa: F811
    directory = tmp_path_factory.mktemp("pool")
    members = {"/usr/bin/p": sample.stripped, "/usr/lib/debug/p.debug": sample.debug}
    archives.make_deb(directory / "p.deb", {n: path.read_bytes() for n, path in members.items()})
    return tools.write_files(directory, {"large\r\n\udcff%": large[1]})


@pytest.fixture(scope="session")
def server(tmp_path_factory, pool_directory):
    with product.serving(tmp_path_factory.mktemp("data"), pool_directory, "--workers=1") as server:
        product.wait_until(lambda: "added 3 ELF files" in server.log())
        yield server
