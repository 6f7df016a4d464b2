import pytest

from indexer.base.errors import MalformedError
from tests.packages.support import FILES, contents, leaves, read
from tests.support import archives
from tests.support.archives import COMPRESSIONS, MTIME, Symlink


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_deb(tmp_path, compression):
    files = {**FILES, "/usr/bin/link": Symlink("program")}
    recorder = read(archives.make_deb(tmp_path / "no-suffix", files, compression))
    assert recorder.contents == leaves(FILES)
    assert recorder.mtimes.keys() == recorder.contents.keys()
    assert max(recorder.mtimes.values()) == MTIME


@pytest.mark.parametrize("wrapper", ["ar", "tar"])
def test_ipk(tmp_path, wrapper):
    package = archives.make_ipk(tmp_path / "no-suffix", FILES, wrapper=wrapper)
    assert contents(package) == leaves(FILES)


def test_a_leading_data_tar_needs_the_ipk_suffix(tmp_path):
    data = archives.make_tar(tmp_path / "data", FILES, "gz").read_bytes()
    wrapper = archives.make_tar(tmp_path / "wrapper", {"data.tar.gz": data}, "gz").read_bytes()
    assert contents(wrapper, "x.ipk") == leaves(FILES)
    assert contents(wrapper, "x.tar.gz") == leaves(FILES, "/data.tar.gz")


@pytest.mark.parametrize("make", [archives.make_ar, archives.make_tar])
def test_a_package_without_data(tmp_path, make):
    with pytest.raises(MalformedError, match=r"has no data\.tar"):
        read(make(tmp_path / "x.ipk", {"debian-binary": b"2.0\n"}))


def test_a_static_library_is_a_leaf(tmp_path):
    library = archives.make_ar(tmp_path / "libx.a", FILES)
    assert contents(library) == {(): library.read_bytes()}
