import os
import shutil

import pytest

from tests.promises.release_store import make_release_store
from tests.support.backends import NO_MINIO, Minio, Postgres, running


@pytest.fixture(scope="session")
def shared_servers():
    if not shutil.which("minio"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_MINIO)
    with running(Postgres) as postgres, running(Minio) as minio:
        yield postgres, minio


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def backends(request):
    """The arguments that follow the directory in `make_release_store`."""
    return request.getfixturevalue("shared_servers") if request.param == "postgres" else ()


@pytest.fixture
def release_store(tmp_path, backends):
    """A store of the test's own, on each database, which no later code has opened yet."""
    return make_release_store(tmp_path, *backends)
