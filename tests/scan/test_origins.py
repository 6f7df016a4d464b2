"""Where each file came from: its kind of input, its members and its package's release."""

import contextlib
import io
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from msgspec.structs import astuple

from indexer.base.release import infer_release
from indexer.ingest.pipeline import receive
from indexer.ingest.scanner import scan_inputs
from indexer.inputs.options import ScanOptions
from indexer.inputs.protocol import Candidate, Listing, OpenedFile, UnreadableError
from indexer.inputs.spooled import SpooledFile
from indexer.sources.linking import link_upstream_source
from indexer.store.catalog.origins import FileOrigin, OriginKind, Trust
from tests.store.support import blob_path
from tests.support import archives, tools


def origin_of(indexer, build_id):
    return indexer.build(build_id).debuginfo.origin


def test_a_deb_has_the_release_that_dpkg_reads_whatever_its_name(indexer, sample, tree):
    cases = [
        {"Package": "shop"},
        {"Package": "libshop1-dbgsym", "Source": "shop", "Version": "2:1.0~rc1-1"},
        {"Package": "shop", "Source": "shop (1.0-1)", "Version": "1.0-1+b2"},
        {"Package": "shop", "Description": "x\n Version: 9", "Architecture": "arm64"},
    ]
    shown = "deb ${Package} ${Version} ${Architecture} ${source:Package} ${source:Version}"
    expected = {}
    for number, fields in enumerate(cases):
        build_id, content = sample.variant(number)
        deb = archives.make_deb(tree / f"other_{number}_all.deb", {"/p": content}, **fields)
        expected[build_id] = tuple(
            tools.run("dpkg-deb", f"--showformat={shown}", "-W", deb).split()
        )
    indexer.scan(tree)
    assert {key: astuple(origin_of(indexer, key).release) for key in expected} == expected


def test_nested_packages_each_have_their_own_release(indexer, sample, tree, tmp_path):
    (rpm, ipk, pacman, loose), contents = zip(*map(sample.variant, range(4)), strict=True)
    files = [{"/odd!/p": content} for content in contents]
    files[2][".PKGINFO"] = b"pkgname = a-debug\npkgbase = a\npkgver = 1:2-3\narch = x86_64\n"
    packages = [
        archives.make_rpm(tmp_path / "r", files[0], tags="Epoch: 3\nBuildArch: x86_64\n"),
        archives.make_ipk(tmp_path / "i", files[1]),
        archives.make_pacman(tmp_path / "p", files[2]),
    ]
    inner = archives.make_zip(tmp_path / "z", {each.name: each.read_bytes() for each in packages})
    archives.make_tar(tree / "all.tar", {"z": inner.read_bytes(), **files[3]})
    assert indexer.scan(tree).failed == []
    assert [astuple(origin_of(indexer, key).release) for key in (rpm, ipk, pacman)] == [
        ("rpm", "sample", "3:1.0-1", "x86_64", "sample", "1.0-1"),
        ("deb", "sample", "1.0", "all", "sample", "1.0"),
        ("pacman", "a-debug", "1:2-3", "x86_64", "a", "1:2-3"),
    ]
    assert origin_of(indexer, rpm).members == ("/z", "/r", "/odd!/p")
    path = str(tree / "all.tar")
    assert origin_of(indexer, loose) == FileOrigin(
        OriginKind.SCAN, path, archives.MTIME, ("/odd!/p",)
    )


def test_a_deb_with_damaged_metadata_is_known_by_its_name(indexer, sample, tree, tmp_path):
    data = archives.make_tar(tmp_path / "payload", {"/p": sample.full.read_bytes()}).read_bytes()
    parts = {"debian-binary": b"2.0\n", "control.tar.gz": b"\x1f\x8b\x08 cut", "data.tar": data}
    archives.make_ar(tree / "shop_1%3a2.0-1_arm64.deb", parts)
    assert indexer.scan(tree).failed == []
    release = origin_of(indexer, sample.build_id).release
    assert astuple(release) == ("deb", "shop", "1:2.0-1", "arm64", "", "")


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("a-dbgsym_1.0-1+b1_amd64.ddeb", b"_1.0-1+b1"),
        ("a_1%3a1.0-1_all.deb", b"_1%3a1.0-1"),
        ("a-b-debugsource-1.0-1.fc39.x86_64.rpm", b"-1.0-1.fc39.x86_64.rpm"),
        ("a-debug-1:1.0-1-x86_64.pkg.tar.zst", b"-1:1.0-1-x86_64.pkg"),
    ],
)
def test_a_release_finds_the_key_that_schema_1_gave_its_package(name, key):
    assert key in infer_release(name).version_keys()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", [OriginKind.SCAN, OriginKind.UPLOAD])
def test_sources_come_from_the_same_source_package(indexer, workers, tree, tmp_path, kind, order):
    program = tools.build_program(tmp_path, f"gcc -g -ffile-prefix-map={tmp_path}=/usr/src/x")
    debug = {"Package": "libfoo1-dbgsym", "Source": "foo (1:1.0-1)", "Version": "1:1.0-1+b1"}
    right = {"Package": "foo-code", "Source": "foo", "Version": "1:1.0-1"}
    unrelated = {"Package": "bar-doc", "Version": "1.0-1"}
    packages = [
        ("a_1.0-1_all.deb", {"/usr/src/x/a.c": b"bar"}, unrelated),
        *[
            ("a_1.0-1_amd64.deb", {"/p": program.read_bytes()}, debug),
            ("renamed.deb", {"/usr/src/x/a.c": b"foo"}, right),
        ][::order],
    ]
    for name, files, fields in packages:
        deb = archives.make_deb(tree / name, files, "gz", **fields)
        if kind is OriginKind.SCAN:
            indexer.scan(tree)
        else:
            file = SpooledFile(deb, kind, name)
            indexer.ask(lambda store, file=file: receive(store, workers[1], file, ScanOptions()))
    digests = [indexer.build(tools.build_id(program)).manifest.dwarf]
    [source] = indexer.ask(lambda store: store.sources.linked(digests, ["/usr/src/x/a.c"]))
    assert (source.origin.kind, source.origin.release.name) == (kind, "foo-code")
    assert source.trust == kind.trust


def test_an_archive_of_two_versions_gives_each_build_its_own_sources(indexer, tree, tmp_path):
    builds = {}
    with tarfile.open(tree / "all.tar", "w") as tar:
        for version in ("1", "2"):
            place = tmp_path / version
            code = f"int main(void) {{ return {version}; }}".encode()
            program = tools.build_program(
                place, f"gcc -g -ffile-prefix-map={place}=/usr/src/x", sources={"m.c": code}
            )
            builds[version] = tools.build_id(program)
            for name, files in (
                ("dbg", {"/p": program.read_bytes()}),
                ("src", {"/usr/src/x/m.c": code}),
            ):
                fields = {"Package": f"x-{name}", "Version": version}
                tar.add(archives.make_deb(place / name, files, "gz", **fields), name + version)
    indexer.scan(tree)
    for version, build_id in builds.items():
        digests = [indexer.build(build_id).manifest.dwarf]
        [source] = indexer.ask(lambda s, d=digests: s.sources.linked(d, ["/usr/src/x/m.c"]))
        assert source.origin.members == (f"/src{version}", "/usr/src/x/m.c")


@dataclass(frozen=True)
class Mirror:
    """An input whose keys are URLs, as a repository's are. Its files are in a directory."""

    directory: Path
    root = "mirror://pool"

    def listings(self):
        names = ["down", *(path.name for path in self.directory.iterdir())]
        yield Listing(self.root, [Candidate(f"{self.root}/{n}", 1, "v1") for n in names], True)

    @contextlib.contextmanager
    def open(self, candidate):
        path = self.directory / candidate.path.rpartition("/")[2]
        if not path.exists():
            raise UnreadableError("the mirror is down")
        with io.BufferedReader(io.FileIO(path)) as content:
            yield OpenedFile(content, FileOrigin(OriginKind.UPSTREAM, candidate.path, 7), "v1")


def test_another_input_needs_only_the_protocol(indexer, workers, sample, tree):
    archives.make_deb(tree / "a.deb", {"/p": sample.full.read_bytes()})
    first, second = [
        indexer.ask(lambda store: scan_inputs(store, workers[1], [Mirror(tree)], ScanOptions()))
        for _ in range(2)
    ]
    assert (first.build_ids, second.files_unchanged, second.files_read) == ([sample.build_id], 1, 1)
    assert [(f.path, f.error) for f in first.failed] == [
        ("mirror://pool/down", "the mirror is down")
    ]
    file = indexer.build(sample.build_id).debuginfo
    assert (file.origin.path, file.trust) == ("mirror://pool/a.deb", Trust.UPSTREAM)


def test_a_source_from_upstream_is_stored_at_the_compression_level(indexer, sample, tmp_path):
    indexer.scan(sample.full)
    digest = indexer.build(sample.build_id).manifest.dwarf
    text = Path(tarfile.__file__)

    def stored_size(level):
        arguments = (
            text,
            "http://upstream/a.c",
            digest,
            "/a.c",
            ScanOptions(compression_level=level),
        )
        indexer.ask(lambda store: link_upstream_source(store, *arguments))
        return blob_path(indexer.data, text.read_bytes()).stat().st_size

    assert stored_size(19) < stored_size(1)
