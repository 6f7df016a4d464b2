import contextlib
import errno
import io

import pytest

from indexer.base.errors import LimitError, MalformedError, StoreError
from tests.packages.support import (
    FILES,
    SMALL_FILES,
    HeadRecorder,
    Recorder,
    contents,
    elf,
    flip,
    leaves,
    read,
)
from tests.support.archives import compress, make_deb, make_tar, make_zip

MODULE = elf(5000)


@pytest.fixture(scope="module")
def four_deep(tmp_path_factory):
    path = tmp_path_factory.mktemp("nested") / "x"
    deb = make_deb(path, {"/x.ko.xz": compress(MODULE, "xz"), "/plain": b"plain"}).read_bytes()
    tar = make_tar(path, {"/x.deb": deb}, "gz").read_bytes()
    return make_zip(path, {"/x.tgz": tar}).read_bytes()


def test_a_plain_file_costs_one_small_read():
    file = io.BytesIO(MODULE)
    assert contents(file, visitor=HeadRecorder()) == {(): MODULE[:512]}
    assert file.tell() == 512


@pytest.mark.parametrize("content", [b"", b"short", MODULE], ids=len)
def test_a_plain_file_is_one_leaf(content):
    recorder = read(content, "x.tar.gz.sig")
    assert (recorder.contents, recorder.mtimes) == ({(): content}, {(): None})


def test_nesting(four_deep):
    files = {"/x.ko.xz": MODULE, "/plain": b"plain"}
    assert contents(four_deep, max_archive_depth=4) == leaves(files, "/x.tgz", "/x.deb")


def test_nesting_too_deep_costs_only_what_is_too_deep(four_deep):
    recorder = read(four_deep, max_archive_depth=3)
    assert recorder.contents == {("/x.tgz", "/x.deb", "/plain"): b"plain"}
    error = recorder.discarded["/x.tgz", "/x.deb", "/x.ko.xz"]
    assert isinstance(error, LimitError)
    assert "max_archive_depth" in str(error)


def test_repeated_compression_counts_as_nesting():
    with pytest.raises(LimitError, match="max_archive_depth"):
        read(compress(compress(MODULE, "gz"), "gz"), max_archive_depth=1)


def test_nested_and_compressed_zips(tmp_path):
    inner = make_zip(tmp_path / "x", FILES).read_bytes()
    assert contents(make_zip(tmp_path / "x", {"/in.zip": inner})) == leaves(FILES, "/in.zip")
    assert contents(compress(inner, "gz")) == leaves(FILES)


def test_max_file_size(tmp_path):
    inner = make_zip(tmp_path / "x", SMALL_FILES, "-0").read_bytes()
    large = {"/plain": MODULE, "/x.ko.zst": compress(MODULE, "zst"), "/x.zip": inner}
    recorder = read(make_tar(tmp_path / "x", {**large, **SMALL_FILES}), max_file_size=1501)
    assert recorder.contents == leaves(SMALL_FILES)
    assert recorder.discarded.keys() == leaves(large).keys()
    assert all("max_file_size" in str(error) for error in recorder.discarded.values())
    with pytest.raises(LimitError, match="max_file_size"):
        read(MODULE, max_file_size=len(MODULE) - 1)


@pytest.mark.parametrize("make", [make_tar, make_zip])
def test_broken_members_cost_only_themselves(tmp_path, make):
    broken = {
        "/x.deb": make_deb(tmp_path / "x", FILES).read_bytes()[:-20],
        "/x.ko.gz": compress(MODULE, "gz")[:12],
        "/elf.gz": compress(MODULE, "gz")[:200],
        "/x.zip": make_zip(tmp_path / "x", FILES).read_bytes()[:-30],
    }
    ignored = {"/changelog.gz": compress(b"text" * 10, "gz")[:-3]}
    leaf = {"/fake.deb": b"only the outer file's name is a promise"}
    recorder = read(make(tmp_path / "x", {**broken, **ignored, **leaf}))
    assert recorder.discarded.keys() == leaves(broken).keys()
    assert recorder.contents == leaves(leaf)


@pytest.mark.parametrize("outer", ["tgz", "zip"])
@pytest.mark.parametrize("damage", [flip, lambda data, offset: data[:offset]])
def test_outer_damage_is_not_blamed_on_a_member(tmp_path, outer, damage):
    # Deflate stores the xz data as it is, so the member's own checksum fails first.
    files = {"/x.ko.xz": compress(elf(400_000), "xz"), **FILES}
    path = tmp_path / "x"
    data = (make_tar(path, files, "gz") if outer == "tgz" else make_zip(path, files)).read_bytes()
    recorder = Recorder()
    with pytest.raises(MalformedError, match=r"gzip stream|zip archive"):
        read(damage(data, 100_000), visitor=recorder)
    assert not recorder.discarded


def test_a_visitor_cannot_swallow_damage():
    class Swallower(Recorder):
        def visit(self, member):
            with contextlib.suppress(MalformedError):
                list(member.chunks)

    with pytest.raises(MalformedError, match="cut short"):
        read(compress(MODULE, "gz")[:-1], visitor=Swallower())


@pytest.mark.parametrize("suffix", ["deb", "rpm", "ipk", "pkg.tar.zst", "tgz", "zip", "ko.xz"])
def test_a_name_is_a_promise(suffix):
    with pytest.raises(MalformedError, match="empty"):
        read(b"", f"x.{suffix}")
    for content in (b"<html>Not Found</html>", compress(b"text", "gz")):
        with pytest.raises(MalformedError, match="despite its name"):
            read(content, f"x.{suffix}")


def test_a_broken_file_of_no_interest_is_nothing():
    assert contents(compress(b"text" * 10, "gz")[:-3], "changelog.gz") == {}


class Raiser(Recorder):
    def __init__(self, error):
        super().__init__()
        self.error = error

    def visit(self, member):
        if member.path[-1].endswith(("/a", ".ko.xz")):
            raise self.error
        super().visit(member)


@pytest.mark.parametrize("error", [StoreError("full"), EOFError(), OSError(), ValueError()])
def test_the_visitors_errors_pass_through(four_deep, error):
    with pytest.raises(type(error)) as raised:
        read(four_deep, visitor=Raiser(error))
    assert raised.value is error


def test_a_member_that_the_visitor_finds_malformed_is_discarded(tmp_path):
    recorder = read(make_tar(tmp_path / "x", SMALL_FILES), visitor=Raiser(MalformedError("bad")))
    assert str(recorder.discarded[("/bin/a",)]) == "bad"
    assert list(recorder.contents) == [("/bin/b",)]


@pytest.mark.parametrize("compression", ["none", "bz2", "xz"])
def test_read_errors_pass_through(tmp_path, compression):
    class BadDisk(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError(errno.EIO, "bad disk")
            return super().read(size)

    with pytest.raises(OSError, match="bad disk"):
        read(BadDisk(make_tar(tmp_path / "x", FILES, compression).read_bytes()))


@pytest.mark.parametrize("make", [make_deb, make_zip])
def test_progress_rises_to_the_files_size(tmp_path, make):
    package = make(tmp_path / "x", FILES)
    reports = []
    read(package, on_progress=reports.append)
    assert len(reports) > 1
    assert reports == sorted(reports)
    assert reports[-1] == package.stat().st_size
