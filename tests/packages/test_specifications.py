"""Corners of the formats that the usual tools seldom write."""

import tarfile

import pytest
import zstandard

from indexer.base.errors import MalformedError
from tests.packages.handmade import deb_of, tar_member, tar_of, zip_of
from tests.packages.support import contents, flip, read
from tests.support.archives import compress, make_rpm, run

TAR = tar_of(tar_member("a", b"text"))
LEAVES = {("/a",): b"text"}


def patched(member, offset, patch, signed=False):
    block = bytearray(member[:512])
    block[offset : offset + len(patch)] = patch
    block[148:156] = b" " * 8
    block[148:156] = b"%06o\0 " % sum(memoryview(block).cast("b" if signed else "B"))
    return bytes(block) + member[512:]


@pytest.mark.parametrize(
    "archive",
    [
        patched(TAR, 124, b"\x80" + (4).to_bytes(11, "big")),
        patched(TAR, 265, b"\xe9", signed=True),
        patched(TAR, 156, b"7"),
        patched(TAR, 156, b"Q"),
        patched(tar_member("d", type=tarfile.DIRTYPE), 124, b"%011o" % 4096) + TAR,
        patched(tar_member("d/"), 156, b"\0") + TAR,
        tar_member("a", b"", pax_headers={"size": "4"}) + b"text".ljust(1536, b"\0"),
    ],
    ids=["binary size", "signed sum", "contiguous", "unknown", "sized dir", "v7 dir", "pax size"],
)
def test_tar_is_read_as_gnu_tar_reads_it(archive):
    assert run("tar", "-xOf-", "a", stdin=archive) == b"text"
    assert contents(archive) == LEAVES


def test_a_global_pax_header_holds_for_all_later_members():
    start = tarfile.TarInfo.create_pax_global_header({"mtime": "77.5"})
    members = [tar_member("a"), tar_member("b", pax_headers={"mtime": "5"}), tar_member("c")]
    assert list(read(tar_of(start, *members)).mtimes.values()) == [77, 5, 77]


def test_pax_records_that_take_tarfile_hours():
    assert contents(tar_of(tar_member("a", b"text", pax_headers={"x": "1" * 1_000_000}))) == LEAVES


@pytest.mark.parametrize(
    "records", [b"0 a=b\n", b"9 a=b\n", b"6 a=bc", b"6 abc\n", b"11 size=-1\n"]
)
def test_misshapen_pax_records(records):
    with pytest.raises(MalformedError, match="tar archive is damaged"):
        read(tar_member("x", records, type=tarfile.XHDTYPE) + TAR)


def test_deb_versions_and_members_after_the_data():
    assert contents(deb_of(TAR, b"2.1\nmore\n", **{"data.tar.sig": b"signed"})) == LEAVES
    with pytest.raises(MalformedError, match="version 2"):
        read(deb_of(TAR, b"3.0\n"))


def test_the_digest_of_an_rpm_header_is_verified(tmp_path):
    data = make_rpm(tmp_path / "x", {"/unusual": b"text"}).read_bytes()
    with pytest.raises(MalformedError, match="header does not match its digest"):
        read(flip(data, data.index(b"unusual")))


def test_a_zip_comment_may_hold_the_magic_of_the_end_record():
    assert contents(zip_of((b"a", b"text"), comment=b"PK\5\6" + b" and more" * 3)) == LEAVES


def test_zip_attributes_are_a_mode_only_on_unix():
    assert contents(zip_of((b"a", b"text", 0o120777, 0), (b"b", b"a", 0o120777, 3))) == LEAVES


@pytest.mark.parametrize("method", [93, 95])
def test_zstd_and_xz_in_zip(method):
    stream = zstandard.compress(b"text") if method == 93 else compress(b"text", "xz")
    data, plain = bytearray(zip_of((b"a", stream))), zip_of((b"a", b"text"))
    at, plain_at = data.index(b"PK\1\2"), plain.index(b"PK\1\2")
    data[at + 10] = method
    for field in (16, 24):  # the checksum and the size
        data[at + field : at + field + 4] = plain[plain_at + field : plain_at + field + 4]
    assert contents(bytes(data)) == LEAVES
