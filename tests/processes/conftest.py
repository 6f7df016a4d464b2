import pytest

from tests.processes.support import Warm
from tests.store.support import sample  # noqa: F401
from tests.support import product, tools


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, sample):  # noqa: F811
    directory = tmp_path_factory.mktemp("prepared")
    large_id, large = sample.variant(1, padding=12_000_000)
    tools.write_files(directory, {"large": large})
    data = directory / "data"
    product.index(data, "--prepare", sample.full, directory / "large")
    token = product.symserver("token", "--data", data, "create", "a", "--scope", "admin").stdout
    address = tools.address_of(sample.full, "main")
    return Warm(data, token.strip(), sample.build_id, address, large_id, large)


@pytest.fixture
def warm(prepared, tmp_path):
    return prepared.copied_to(tmp_path)
