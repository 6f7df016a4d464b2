"""The Release file and the lists of an apt repository. The first byte chooses."""

import tempfile
from pathlib import Path

from indexer.base.limits import Limits
from indexer.repositories.apt.lists import read_list
from indexer.repositories.apt.release_file import ReleaseFile, without_signature
from indexer.repositories.apt.source import AptOptions, AptSource, ListChoice
from tests.support.repositories_apt import ARCHITECTURE, make_package, publish

_SOURCE = AptSource("file:/", "stable", frozenset([ListChoice("main", ARCHITECTURE)]), AptOptions())


def seeds(directory):
    fields = {"Source": "b (2)", "Depends": "a (= 1)", "Build-Ids": "ab12 cd34"}
    package = make_package(directory, "a-dbg", "1", {"/a": b"text"}, **fields)
    dates = {"Valid-Until": "Sat, 01 Jan 2050 00:00:00 UTC"}
    suite = publish(directory / "repository", [package], fields=dates) / "dists/stable"
    yield b"\0" + (suite / "Release").read_bytes()
    yield b"\1" + (suite / f"main/binary-{ARCHITECTURE}/Packages").read_bytes()
    yield (
        b"\2Package: a\nVersion: 1\nDirectory: p\nChecksums-Sha256:\n " + b"0" * 64 + b" 1 a.dsc\n"
    )


def run(data):
    choice, content = data[:1], data[1:]
    if choice == b"\0":
        release = ReleaseFile(without_signature(content))
        release.check_suite(_SOURCE.suite)
        release.check_date(_SOURCE.options, accepted=0)
        release.expiry(_SOURCE.options)
        release.indexes(_SOURCE)
        return
    with tempfile.NamedTemporaryFile() as file:
        # The line end keeps the list from looking compressed. The target `packages` has the
        # decoders, under a memory limit that suits the fuzzer.
        Path(file.name).write_bytes(b"\n" + content)
        list(read_list(Path(file.name), 1 << 20, has_sources=choice == b"\2", limits=Limits()))
