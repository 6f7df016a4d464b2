"""No name or link in a package leads to a file of this machine."""

import os
import tarfile

import pytest

from tests.packages.handmade import (
    Section,
    build_id_note,
    cpio_member,
    cpio_of,
    deb_of,
    elf_of,
    rpm_of,
    tar_member,
    tar_of,
    zip_of,
)
from tests.support import empty_store, tools
from tests.support.product import index

FILE, SYMLINK, HARD_LINK = "file", "symlink", "hard link"
SYMLINK_MODE = 0o120777

data, server = empty_store.data, empty_store.server


def as_tar(members):
    types = {SYMLINK: tarfile.SYMTYPE, HARD_LINK: tarfile.LNKTYPE}
    return tar_of(
        *(
            tar_member("x", content, pax_headers={"path": os.fsdecode(name)})
            if kind == FILE
            else tar_member(os.fsdecode(name), type=types[kind], linkname=os.fsdecode(content))
            for name, kind, content in members
        )
    )


def as_rpm(members):
    # A hard link names no target here: it is a member without data.
    forms = {
        FILE: cpio_member,
        SYMLINK: lambda name, target: cpio_member(name, target, SYMLINK_MODE),
        HARD_LINK: lambda name, _: cpio_member(name, links=2),
    }
    return rpm_of(cpio_of(*(forms[kind](name, content) for name, kind, content in members)))


def as_zip(members):
    modes = {FILE: 0o100644, SYMLINK: SYMLINK_MODE, HARD_LINK: SYMLINK_MODE}  # it has no hard links
    return zip_of(*((name, content, modes[kind], 3) for name, kind, content in members))


PACKERS = {"tar": as_tar, "deb": lambda m: deb_of(as_tar(m)), "rpm": as_rpm, "zip": as_zip}


def snapshot(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def small_program(build_id, *sections):
    return elf_of(build_id_note(build_id), Section(".text", b"\xc3", flags=6), *sections)


@pytest.mark.parametrize("suffix", PACKERS)
def test_names_and_links_lead_nowhere(server, data, tmp_path, suffix):
    private = tmp_path / "private"
    program = tools.build_program(private)
    build = tools.build_id(program)
    local_id = b"local" + suffix.encode()
    tools.write_files(private, {"local": small_program(local_id)})
    home = os.fsencode(private)
    names = [
        home + b"/absolute",
        b"../" * 20 + home[1:] + b"/climbed",
        b"door/through-a-link",
        b"nul\0/../../after",
        b"line\r\nX-Forged: 1",
        b"\x1b[2Jescape",
        b"caf\xe9",
    ]
    odd = {f"{suffix} {n}".encode(): name for n, name in enumerate(names)}
    members = [
        (b"door", SYMLINK, home),
        (b"soft", SYMLINK, home + b"/local"),
        (b"hard", HARD_LINK, home + b"/local"),
        (home + b"/a.c", SYMLINK, home + b"/a.c"),
        (home + b"/h.h", HARD_LINK, home + b"/h.h"),
        (home + b"/m.c", FILE, b"as packed"),
        (b"prog", FILE, program.read_bytes()),
        *((name, FILE, small_program(build_id)) for build_id, name in odd.items()),
    ]
    tools.write_files(tmp_path, {f"in/x.{suffix}": PACKERS[suffix](members)})
    before = snapshot(tmp_path)
    summary = index(data, tmp_path / "in", cwd=private)
    assert snapshot(tmp_path) == before
    assert set(summary["build_ids"]) == {build, *(build_id.hex() for build_id in odd)}
    for build_id in odd:
        answer = server.get(f"/buildid/{build_id.hex()}/executable")
        assert (answer.body, answer.headers["X-Forged"]) == (small_program(build_id), None)
        assert answer.headers["X-DEBUGINFOD-FILE"].isprintable()
    answers = [server.get(f"/buildid/{build}/source{private}/{name}") for name in tools.SOURCES]
    assert [answer.status for answer in answers] == [404, 404, 200]
    assert answers[-1].body == b"as packed"


def test_the_files_that_debug_links_name_are_not_opened(server, data, tmp_path):
    debug = tools.build_program(tmp_path / "private")
    build = tools.build_id(debug)
    os.mkfifo(tmp_path / "fifo")  # opening it would never return
    for number, target in enumerate([debug, "../private/prog", tmp_path / "fifo"]):
        name = os.fsencode(target) + b"\0"
        links = [
            Section(".gnu_debuglink", name + bytes(-len(name) % 4 + 4)),
            Section(".gnu_debugaltlink", name + bytes.fromhex(build)),
            Section(".debug_sup", b"\5\0\0" + name + b"\x14" + bytes.fromhex(build)),
        ]
        tools.write_files(tmp_path, {f"in/{number}": small_program(b"link%d" % number, *links)})
    added = index(data, tmp_path / "in", env={"SYMSERVER_INDEX_TIMEOUT": "20s"})["build_ids"]
    assert len(added) == 3
    for build_id in added:
        server.symbolize(build_id, [0])
        assert server.get(f"/buildid/{build_id}/debuginfo").body != debug.read_bytes()
    assert server.get(f"/buildid/{build}/debuginfo").status == 404
