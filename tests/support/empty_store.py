"""A server on a store of the module's own, which its tests fill."""

import pytest

from tests.support.product import serving


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def server(data):
    with serving(data) as running:
        yield running
