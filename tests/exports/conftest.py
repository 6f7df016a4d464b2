import pytest

from tests.support.product import serving
from tests.symbolize.conftest import Bench


@pytest.fixture(scope="package")
def bench(tmp_path_factory):
    data = tmp_path_factory.mktemp("store")
    with serving(data, env={"SYMSERVER_PREPARE_AFTER": 0}) as server:
        yield Bench(data, server)
