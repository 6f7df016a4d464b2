"""Two real users on one store. They may read anything, as Python itself may be in root's home."""

import contextlib
import os
import shutil
import stat

import pytest

from tests.support import product, tools

OWNER, GUEST, TEAM = 61001, 61002, 61000

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 and not os.environ.get("CI"), reason="only root can act as other users"
)


@pytest.fixture
def acting_as(monkeypatch):
    @contextlib.contextmanager
    def acting_as(user, umask):
        command = ["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={TEAM}"]
        command += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        command += ["sh", "-c", f'umask {umask} && exec "$@"', "sh"]
        with monkeypatch.context() as patch:
            patch.setattr(product, "COMMAND", command + product.COMMAND)
            yield

    return acting_as


@pytest.fixture
def data(tmp_path):
    (data := tmp_path / "data").mkdir()
    os.chown(data, OWNER, TEAM)
    data.chmod(0o2775)
    return data


@pytest.fixture
def builds(sample, tmp_path):
    """Three directories, with enough builds that their blobs meet in some of `blobs/`."""
    groups = (dict(map(sample.variant, range(start, start + 30))) for start in (0, 30, 60))
    return [tools.write_files(tmp_path / f"tree{n}", group) for n, group in enumerate(groups)]


def index(data, tree, *flags, status=0):
    return product.symserver("index", "--workers=1", "--data", data, *flags, tree, status=status)


def test_a_group_shares_a_store_whatever_the_guests_umask(acting_as, data, builds):
    with acting_as(OWNER, "002"), product.serving(data, "--workers=1") as server:
        index(data, builds[0], "--prepare")
        paths = list(data.rglob("*"))
        assert {"catalog.sqlite-shm", "catalog.reserve", "cache", "tmp"} <= {p.name for p in paths}
        modes = {stat.S_IMODE(path.stat().st_mode) & 0o666 for path in paths}
        assert modes == {0o664}
        assert server.get("/healthz").status == 200
    shutil.rmtree(data / "cache")  # so that the guest makes directories inside their own
    (data / "cache.ledger").unlink()
    with acting_as(GUEST, "022"):
        index(data, builds[1], "--prepare")
    assert not [path for path in data.rglob("*/") if not path.stat().st_mode & stat.S_IWGRP]
    assert (data / "cache.ledger").stat().st_mode & stat.S_IWGRP
    with acting_as(OWNER, "002"):
        index(data, builds[2])
        product.symserver("verify", "--data", data)


def test_a_guest_who_is_killed_leaves_the_catalog_to_its_group(acting_as, data, builds):
    with acting_as(OWNER, "002"):
        index(data, builds[0])
    data.chmod(0o775)  # new files now get the group of whoever makes them
    with acting_as(GUEST, "022"), product.serving(data, "--workers=1") as server:
        server.process.kill()
    assert (data / "catalog.sqlite-shm").stat().st_uid == GUEST
    with acting_as(OWNER, "002"):
        index(data, builds[1])


def test_a_guest_who_may_not_write_leaves_nothing_and_is_told_why(acting_as, data, builds):
    with acting_as(OWNER, "022"):
        index(data, builds[0])
    with acting_as(GUEST, "022"):
        message = index(data, builds[1], status=1).stderr
    assert f"{data}/catalog.sqlite (of user {OWNER}, -rw-r--r--)" in message
    assert "umask 002" in message
    assert {path.stat().st_uid for path in data.rglob("*")} == {OWNER}
    with acting_as(OWNER, "022"):
        index(data, builds[1])


@pytest.mark.parametrize("pattern", ["catalog.sqlite-*", "tmp", "blobs/??"])
def test_files_that_lock_the_owner_out_are_named(acting_as, data, builds, pattern):
    with acting_as(OWNER, "022"):
        index(data, builds[0])
        for name in ("catalog.sqlite-wal", "catalog.sqlite-shm") if "sqlite" in pattern else ():
            (data / name).touch(0o644)
        foreign = list(data.glob(pattern))
        for path in foreign:
            os.chown(path, GUEST, GUEST)
        message = index(data, builds[1], status=1).stderr
        assert any(f"{path} (of user {GUEST}, " in message for path in foreign), message
        assert "chown" in message
        for path in foreign:
            os.chown(path, OWNER, TEAM)
        index(data, builds[1])
