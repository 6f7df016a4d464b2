"""Small files that stand for a great deal, given to the real command in little memory and time."""

import gzip
import random
import struct

import pytest
import zstandard

from indexer.base.errors import LimitError
from tests.packages.handmade import (
    Section,
    build_id_note,
    cpio_member,
    deb_of,
    elf_of,
    rpm_of,
    tar_member,
    tar_of,
    zip_of,
)
from tests.packages.support import HeadRecorder, contents, read
from tests.support.product import index
from tests.support.tools import write_files

CAPS = {
    "SYMSERVER_MAX_FILE_SIZE": "4MiB",
    "SYMSERVER_MAX_WORKER_MEMORY": "256MiB",
    "SYMSERVER_INDEX_TIMEOUT": "20s",
}
TERABYTE = 1 << 40


def zeros(size):
    """A zstd frame of runs, which take 4 bytes for each 128 KiB."""
    run = (128 << 13 | 2).to_bytes(3, "little") + b"\0"
    return b"\x28\xb5\x2f\xfd\0\x38" + run * (size >> 17) + b"\1\0\0"


def endless(start):
    """A terabyte follows `start`. Compressed once more, that is a few kilobytes."""
    return zstandard.compress(zstandard.compress(start) + zeros(TERABYTE))


def program(number, *sections):
    return elf_of(
        build_id_note(bytes([number]) * 20), Section(".text", b"\xc3", flags=6), *sections
    )


def inflating_to(size, name, stream):
    return Section(name, struct.pack("<I4xQQ", 2, size, 1) + stream, flags=0x800)


def bombs():
    """By name, each file and the setting that its refusal must name."""
    large = zstandard.compress(program(1)) + zeros(1 << 30)
    nested = program(2)
    for _ in range(7):
        nested = zip_of((b"inner", nested))
    sparse = {"GNU.sparse.size": str(TERABYTE), "GNU.sparse.map": "0,4"}
    lesser = zstandard.compress(b"\x7fELF") + zeros(3 << 20)
    by_size = {
        "member.tar": tar_of(tar_member("big.ko.zst", large), tar_member("good", program(3))),
        "sparse.tar": tar_of(tar_member("holes", b"\x7fELF", pax_headers=sparse)),
        "section": program(4, inflating_to(1 << 30, ".debug_info", zeros(1 << 30))),
        "skipped.tar.zst": endless(tar_member("text", size=TERABYTE)),
        "skipped.rpm": rpm_of(
            zstandard.compress(cpio_member(b"a")[:54] + b"f" * 8 + cpio_member(b"a")[62:])
        ),
        "trailing.tar.zst": endless(tar_of(tar_member("text"))),
        "trailing.deb": deb_of(zstandard.compress(tar_of()) + zeros(1 << 30)),
        "many.tar.zst": zstandard.compress(tar_member("empty") * 2000) * 1000,
        "each-below.tar.zst": zstandard.compress(tar_of(tar_member("a.ko.zst", lesser) * 2000)),
        "empty-streams.ko.zst": zstandard.compress(gzip.compress(b"") * 1_000_000),
    }
    by_memory = {
        "window.ko.zst": b"\x28\xb5\x2f\xfd\0\xa8\1\0\0",
        "dictionary.tar.lzma": b"\x5d\0\0\0\xf0" + b"\xff" * 8 + bytes(20),
    }
    return (
        {name: (data, "max_file_size") for name, data in by_size.items()}
        | {name: (data, "max_worker_memory") for name, data in by_memory.items()}
        | {"nested.zip": (nested, "max_archive_depth")}
    )


def test_each_refusal_names_its_setting_and_costs_no_other_file(tmp_path):
    files = bombs()
    tree = write_files(tmp_path / "tree", {name: data for name, (data, _) in files.items()})
    summary = index(tmp_path / "data", tree, env=CAPS, status=1)
    errors = {failure["path"].rpartition("/")[2]: failure["error"] for failure in summary["failed"]}
    assert errors.keys() == files.keys()
    assert {name: errors[name] for name in files if files[name][1] not in errors[name]} == {}
    assert summary["build_ids"] == ["03" * 20]


def test_an_archive_that_is_itself_large_may_hold_more_than_any_one_file():
    noise = random.Random(1).randbytes
    members = (tar_member(str(n), noise(50_000).ljust(1 << 20, b"\0")) for n in range(100))
    data = b"".join(map(zstandard.compress, [*members, tar_of()]))
    assert len(contents(data, visitor=HeadRecorder(), max_file_size=1 << 20)) == 100


def test_a_member_that_cannot_be_passed_is_refused_before_it_is_decompressed():
    with pytest.raises(LimitError, match="max_file_size"):
        read(zstandard.compress(tar_member("text", size=TERABYTE)))  # with nothing after it


def test_a_name_longer_than_any_path_is_not_kept():
    recorder = read(tar_of(tar_member("x" * 500_000, b"1"), tar_member("y" * 4000, b"2")))
    assert list(recorder.contents.values()) == [b"2"]
    [((name,), error)] = recorder.discarded.items()
    assert len(name) < 100 and "longer than 4096" in str(error)
