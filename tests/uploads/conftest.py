import pytest

from tests.store.support import sample  # noqa: F401
from tests.uploads.support import guarded_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, so each test uploads builds of its own."""
    with guarded_server(tmp_path_factory.mktemp("data"), max_upload_size="4MiB") as server:
        yield server
