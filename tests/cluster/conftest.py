import os
import shutil

import pytest

from tests.cluster.support import Place
from tests.store.support import sample, tree  # noqa: F401
from tests.support.backends import NO_MINIO, Minio, Postgres, running


@pytest.fixture(scope="session")
def postgres():
    with running(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    if not shutil.which("minio"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_MINIO)
    with running(Minio) as server:
        os.environ.update(server.env)
        yield server


@pytest.fixture
def shared(postgres, minio, tmp_path):
    return Place(tmp_path / "first", postgres.new_catalog(), minio.new_blobs(), minio)


@pytest.fixture(params=["sqlite directory", "sqlite s3", "postgres directory", "postgres s3"])
def place(request, tmp_path):
    catalog = request.getfixturevalue("postgres").new_catalog() if "post" in request.param else None
    minio = request.getfixturevalue("minio") if "s3" in request.param else None
    return Place(tmp_path / "data", catalog, minio and minio.new_blobs(), minio)
