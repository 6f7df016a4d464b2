import struct
import zipfile

import pytest

from indexer.base.errors import MalformedError
from tests.packages.support import FILES, SMALL_FILES, contents, elf, flip, leaves, read
from tests.support.archives import MTIME, Symlink, make_zip, run


@pytest.mark.parametrize("option", ["-0", "-9", "-Zbzip2", "-fz", "-fd"])
def test_methods_zip64_and_data_descriptors(tmp_path, option):
    recorder = read(make_zip(tmp_path / "x", FILES, option))
    assert recorder.contents == leaves(FILES)
    assert set(recorder.mtimes.values()) == {MTIME}


def test_a_symlink_is_not_a_leaf(tmp_path):
    files = {**SMALL_FILES, "/link": Symlink("bin/a")}
    assert contents(make_zip(tmp_path / "x", files)) == leaves(SMALL_FILES)


def test_lzma_directories_comments_and_dos_times(tmp_path):
    with zipfile.ZipFile(tmp_path / "x", "w") as archive:
        archive.comment = b"a comment"
        archive.mkdir("usr")
        for name, content in FILES.items():
            info = zipfile.ZipInfo(name, (2023, 11, 14, 22, 13, 20))
            archive.writestr(info, content, zipfile.ZIP_LZMA)
    recorder = read(tmp_path / "x")
    assert recorder.contents == leaves(FILES)
    assert set(recorder.mtimes.values()) == {MTIME}


def test_deflate_that_expands_greatly(tmp_path):
    files = {f"/{size}": bytes(size) for size in (511, 512, 513, (1 << 20) + 513, 3 << 20)}
    assert contents(make_zip(tmp_path / "x", files)) == leaves(files)


def test_an_empty_archive(tmp_path):
    zipfile.ZipFile(tmp_path / "x.zip", "w").close()
    assert contents(tmp_path / "x.zip") == {}


def test_an_encrypted_member_is_reported(tmp_path):
    archive = make_zip(tmp_path / "x.zip", SMALL_FILES)
    (tmp_path / "locked").write_bytes(elf(100))
    run("zip", "-P", "password", archive, "locked", cwd=tmp_path)
    recorder = read(archive)
    assert recorder.contents == leaves(SMALL_FILES)
    assert "encrypted" in str(recorder.discarded[("/locked",)])


def test_an_unsupported_method_is_reported(tmp_path):
    data = bytearray(make_zip(tmp_path / "x", SMALL_FILES).read_bytes())
    data[data.index(b"PK\1\2") + 10] = 98
    recorder = read(bytes(data))
    assert list(recorder.contents) == [("/bin/b",)]
    assert "method 98" in str(recorder.discarded[("/bin/a",)])


def test_checksums_are_verified(tmp_path):
    data = make_zip(tmp_path / "x", SMALL_FILES, "-0").read_bytes()
    with pytest.raises(MalformedError, match="'/bin/a' fails its checksum"):
        read(flip(data, 1000))


def test_members_may_not_share_their_data(tmp_path):
    data = make_zip(tmp_path / "x", {"/a": elf(5000)}).read_bytes()
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    directory = data[start:end] * 3
    end_record = struct.pack("<4s4xHHIIH", b"PK\5\6", 3, 3, len(directory), start, 0)
    with pytest.raises(MalformedError, match="overlap"):
        read(data[:start] + directory + end_record)
