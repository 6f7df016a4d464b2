import hashlib
import stat

import pytest

from indexer.base.errors import MalformedError
from tests.packages.support import FILES, contents, flip, leaves, read
from tests.support.archives import COMPRESSIONS, MTIME, HardLink, Symlink, make_rpm, run

LINKED = {"/a": b"shared", "/b": HardLink("/a"), "/c": Symlink("a"), "/d": b"after"}
LINKED_LEAVES = {("/b",): b"shared", ("/d",): b"after"}


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    return make_rpm(tmp_path_factory.mktemp("rpm") / "x.rpm", LINKED, "none")


def with_payload(package, rewrite):
    """An uncompressed package with its payload rewritten, and the digests updated to match."""
    data = package.read_bytes()
    start = data.index(b"07070100")
    old, new = data[start:], rewrite(data[start:])
    old_digest, new_digest = (hashlib.sha256(p).hexdigest().encode() for p in (old, new))
    head = data[:start].replace(old_digest, new_digest)
    header = head.rindex(b"\x8e\xad\xe8\x01")
    digests = (hashlib.sha256(h[header:start]).hexdigest().encode() for h in (data, head))
    return head.replace(*digests) + new


@pytest.mark.parametrize("compression", [*COMPRESSIONS, "w3L.zstdio", "w1T2.xzdio"])
def test_payloads(tmp_path, compression):
    recorder = read(make_rpm(tmp_path / "no-suffix", FILES, compression))
    assert recorder.contents == leaves(FILES)
    assert set(recorder.mtimes.values()) == {MTIME}


def test_hard_links_give_one_leaf(linked):
    assert contents(linked) == LINKED_LEAVES


def test_crc_cpio(linked):
    data = with_payload(linked, lambda payload: payload.replace(b"07070100", b"07070200"))
    assert contents(data) == LINKED_LEAVES


def test_stripped_cpio(linked):
    # rpmbuild writes this form only for a file of 4 GiB, which would take too long.
    listing = run("rpm", "-qp", f"--dbpath={linked.parent}", "--qf=[%{FILEMODES} ]", linked)
    assert [stat.S_ISLNK(int(mode)) for mode in listing.split()] == [False, False, True, False]
    members = [(2, b"a\0\0\0"), (3, b"after\0\0\0"), (0, b""), (1, b"shared\0\0")]

    def strip(payload):
        trailer = payload[payload.index(b"TRAILER!!!") - 110 :]
        return b"".join(b"07070X%08x\0\0%b" % member for member in members) + trailer

    recorder = read(with_payload(linked, strip))
    assert recorder.contents == LINKED_LEAVES
    assert set(recorder.mtimes.values()) == {MTIME}


def test_a_stripped_member_that_is_not_listed(linked):
    with pytest.raises(MalformedError, match="file lists do not match"):
        read(with_payload(linked, lambda _: b"07070X00000009\0\0"))


def test_the_payload_digest_is_verified(linked):
    data = linked.read_bytes()
    with pytest.raises(MalformedError, match="does not match its digest"):
        read(flip(data, data.rindex(b"shared")))
