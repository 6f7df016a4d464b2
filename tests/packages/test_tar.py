import os
import tarfile

import pytest

from indexer.base.errors import MalformedError
from tests.packages.support import FILES, SMALL_FILES, contents, elf, flip, leaves, read
from tests.support.archives import MTIME, HardLink, Symlink, make_pacman, make_tar, run

# Where the second member of SMALL_FILES starts.
SECOND_HEADER = 2048


@pytest.mark.parametrize("tar_format", ["v7", "ustar", "gnu", "pax"])
def test_only_regular_files_are_leaves(tmp_path, tar_format):
    files = {**FILES, "/soft": Symlink("usr/bin/program"), "/hard": HardLink("/usr/bin/program")}
    recorder = read(make_tar(tmp_path / "x", files, tar_format=tar_format))
    assert recorder.contents == leaves(FILES)
    assert set(recorder.mtimes.values()) == {MTIME}


@pytest.mark.parametrize("tar_format", ["ustar", "gnu", "pax"])
def test_long_and_undecodable_names(tmp_path, tar_format):
    files = {"/" + "directory/" * 15 + "file": b"long", os.fsdecode(b"/caf\xe9"): b"latin-1"}
    assert contents(make_tar(tmp_path / "x", files, tar_format=tar_format)) == leaves(files)


@pytest.mark.parametrize("spelling", ["../../usr/x", "//usr//x", "usr/./y/../x"])
def test_names_are_normalized(tmp_path, spelling):
    (tmp_path / "f").write_bytes(b"x")
    archive = run("tar", "-cPf", "-", f"--transform=s,f,{spelling},", "f", cwd=tmp_path)
    assert contents(archive) == {("/usr/x",): b"x"}


@pytest.mark.parametrize("version", ["gnu", "0.0", "0.1", "1.0"])
def test_sparse_files(tmp_path, version):
    with open(tmp_path / "holes", "wb") as file:
        for island in range(7):  # More than fit in a GNU header.
            file.seek(island * 50_000 + 10_000)
            file.write(elf(600, seed=island))
        file.truncate(2_000_000)
    (tmp_path / "after").write_bytes(b"after")
    options = ["-Hgnu"] if version == "gnu" else ["-Hpax", f"--sparse-version={version}"]
    archive = run("tar", "-cSf", "-", *options, "holes", "after", cwd=tmp_path)
    assert len(archive) < 100_000
    files = {"/holes": (tmp_path / "holes").read_bytes(), "/after": b"after"}
    assert contents(archive) == leaves(files)


def test_a_global_pax_header(tmp_path):
    (tmp_path / "f").write_bytes(b"x")
    archive = run("tar", "-cf", "-", "-Hpax", "--pax-option=comment=abc", "f", cwd=tmp_path)
    assert contents(archive) == {("/f",): b"x"}


def test_an_empty_archive(tmp_path):
    assert contents(make_tar(tmp_path / "x.tar.gz", {}, "gz")) == {}


def test_pacman(tmp_path):
    found = contents(make_pacman(tmp_path / "x.pkg.tar.zst", FILES))
    del found[("/.PKGINFO",)]
    assert found == leaves(FILES)


@pytest.mark.parametrize("size", [1000, SECOND_HEADER, SECOND_HEADER + 100])
def test_truncation_is_not_the_end(tmp_path, size):
    with pytest.raises(MalformedError, match="tar archive is cut short"):
        read(make_tar(tmp_path / "x", SMALL_FILES).read_bytes()[:size])


def test_a_damaged_header_is_not_the_end(tmp_path):
    data = make_tar(tmp_path / "x", SMALL_FILES).read_bytes()
    blanked = data[:SECOND_HEADER] + bytes(512) + data[SECOND_HEADER + 512 :]
    for damaged in (flip(data, 3), flip(data, SECOND_HEADER + 3), blanked):
        with pytest.raises(MalformedError, match="tar archive is damaged"):
            read(damaged)


def test_extension_records_are_bounded():
    header = tarfile.TarInfo("x" * (2 << 20)).tobuf(tarfile.GNU_FORMAT)
    with pytest.raises(MalformedError, match="more than 1 MiB"):
        read(header + bytes(1024))
