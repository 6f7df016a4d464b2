"""Reads repositories that apt-ftparchive and reprepro have made and gpg has signed."""

import hashlib
import pickle
import shutil
import subprocess
import tempfile
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from indexer.base.limits import Limits
from indexer.base.release import Release, ReleaseFormat
from indexer.network.failures import NetworkError, describe_failure, status_error
from indexer.repositories.declarations import parse_repositories
from indexer.repositories.failures import may_be_absent
from indexer.repositories.model import PackageKind, RenewedIndex, RepositoryError
from tests.support import archives, tools
from tests.support.file_server import FileServer
from tests.support.repositories_apt import (
    ARCHITECTURE,
    make_debs,
    make_package,
    private_apt,
    publish,
    sign_release,
    sources_line,
    suite_directory,
    write_release,
)
from tests.support.signing import signing_key

DAY = 86400
PACKAGES = f"main/binary-{ARCHITECTURE}/Packages"


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    return make_debs(
        tmp_path_factory.mktemp("debs"), version="1:2.0~rc+b1", Source="mall (1:2.0~rc)"
    )


@pytest.fixture(scope="module")
def server():
    with FileServer("/nonexistent") as server:
        yield server


class Site:
    """One test's repository, on the module's server."""

    def __init__(self, server, directory):
        self.server, self.url, self.key = server, server.url, signing_key()
        self.root, self.scratch = directory / "root", directory
        self.suite = suite_directory(self.root)
        server.root, server.login, server.down, server.conditional = self.root, None, False, True

    def repository(self, **line):
        (repository,) = parse_repositories([sources_line(self.url, **{"key": self.key} | line)])
        return pickle.loads(pickle.dumps(repository))

    def refresh(self, state=None, **line):
        self.server.requests.clear()
        return self.repository(**line).refresh(state, Path(tempfile.mkdtemp(dir=self.scratch)))

    def names(self, **line):
        return sorted(package.release.name for package in self.refresh(**line).packages(Limits()))

    def write(self, lists, **fields):
        """Publishes lists that are written by hand."""
        tools.write_files(self.suite, lists)
        self.release(**fields)

    def release(self, **fields):
        named = {"Suite": "stable", "Architectures": ARCHITECTURE, "Components": "main"}
        write_release(self.suite, self.key, named | fields)

    def edit_release(self, edit):
        release = self.suite / "Release"
        release.write_text(edit(release.read_text()))
        sign_release(self.suite, self.key)

    def apt_update(self, **line):
        """The names that the real apt finds, or None if it refuses the repository."""
        home = Path(tempfile.mkdtemp(dir=self.scratch))
        env = private_apt(home, {"a.list": sources_line(self.url, **{"key": self.key} | line)})
        if subprocess.run(["apt-get", "update"], env=env, capture_output=True).returncode:
            return None
        return sorted(tools.run("apt-cache", "pkgnames", env=env).split())


@pytest.fixture
def site(server, tmp_path):
    return Site(server, tmp_path)


def stanza(name, **fields):
    defaults = {"Package": name, "Version": "1", "Architecture": ARCHITECTURE}
    defaults |= {"Filename": f"pool/{name}.deb", "Size": 1, "SHA256": "ab" * 32}
    fields = defaults | {name.replace("_", "-"): value for name, value in fields.items()}
    return "".join(f"{key}: {value}\n" for key, value in fields.items() if value) + "\n"


def date(offset):
    return formatdate(time.time() + offset, usegmt=True)


@pytest.mark.parametrize(
    ("suite", "options"),
    [
        ("stable", {"by_hash": True}),
        ("stable", {"detached": True}),
        ("stable", {"tool": "reprepro"}),
        ("./", {}),
        ("builds/nightly/", {"detached": True}),
    ],
)
def test_offers_and_downloads_what_was_published(site, debs, tmp_path, suite, options):
    publish(site.root, debs.packages, site.key, suite, **options)
    index = site.refresh(suite=suite)
    binary, debug = sorted(index.packages(Limits()), key=lambda package: package.release.name)
    assert debug.release == Release(
        ReleaseFormat.DEB, "shop-dbgsym", "1:2.0~rc+b1", ARCHITECTURE, "mall", "1:2.0~rc"
    )
    assert (debug.build_ids, debug.describes) == ((debs.build_id,), ("shop",))
    assert (binary.build_ids, binary.describes) == ((), ())
    site.repository(suite=suite).download(debug.files[0], tmp_path / "got")
    assert (tmp_path / "got").read_bytes() == debs.debug.read_bytes()

    assert site.refresh(index.state, suite=suite) is None
    assert len(site.server.requests) == 1
    assert site.apt_update(suite=suite) == ["shop", "shop-dbgsym"]


@pytest.mark.parametrize("compression", ["xz", "gz", "zst", "bz2", "lz4", "none"])
def test_each_compression(site, debs, compression):
    publish(site.root, debs.packages, site.key, compressions=[compression])
    if compression != "none":
        (site.suite / PACKAGES).unlink()
    assert site.names() == ["shop", "shop-dbgsym"]


def test_a_list_is_decoded_within_the_configured_memory(site, debs):
    publish(site.root, debs.packages, site.key, compressions=["xz"])
    with pytest.raises(RepositoryError, match="max_worker_memory"):
        list(site.refresh().packages(Limits(max_worker_memory=1 << 16)))


def test_a_source_package_has_its_dsc_first(site, tmp_path):
    tools.write_files(tmp_path / "mall-1.0", {
        "debian/control": "Source: mall\nMaintainer: N <n@example.org>\n\n"
        "Package: shop\nArchitecture: any\n",
        "debian/changelog": "mall (1.0) stable; urgency=low\n\n  * New.\n\n"
        " -- N <n@example.org>  Mon, 01 Jan 2024 00:00:00 +0000\n",
        "debian/source/format": "3.0 (native)\n",
    })  # fmt: skip
    tools.run("dpkg-source", "-Zgzip", "-b", "mall-1.0", cwd=tmp_path)
    made = [tmp_path / "mall_1.0.dsc", tmp_path / "mall_1.0.tar.gz"]
    for tool in ("apt-ftparchive", "reprepro"):
        publish(site.root, made[:1], site.key, tool=tool)
        (package,) = site.refresh(kind="deb-src").packages(Limits())
        assert package.kind == PackageKind.SOURCE
        assert package.release == Release(ReleaseFormat.DEB, "mall", "1.0", "source", "mall", "1.0")
        for file, original in zip(package.files, made, strict=True):
            site.repository().download(file, tmp_path / "got")
            assert (tmp_path / "got").read_bytes() == original.read_bytes()


def test_a_new_release_with_the_same_lists_downloads_none(site):
    site.write({PACKAGES: stanza("a")}, Date=date(-DAY))
    first = site.refresh()
    site.server.conditional = False
    assert site.refresh(first.state) is None
    site.release(**{"Valid-Until": (until := date(DAY))})
    renewed = site.refresh(first.state)
    assert isinstance(renewed, RenewedIndex)
    assert formatdate(renewed.valid_until, usegmt=True) == until
    assert site.server.paths == ["/dists/stable/InRelease"]
    site.write({PACKAGES: stanza("b")})
    assert [package.release.name for package in site.refresh(renewed.state).packages(Limits())] == [
        "b"
    ]


def test_an_older_release_is_refused(site):
    site.write({PACKAGES: stanza("a")})
    state = site.refresh().state
    site.release(Date=date(-DAY))
    with pytest.raises(RepositoryError, match="InRelease: it is older than the one that was read"):
        site.refresh(state)


def test_an_unchanged_release_expires(site, monkeypatch):
    site.write({PACKAGES: stanza("a")}, **{"Valid-Until": date(DAY)})
    state, later = site.refresh().state, time.time() + 2 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(RepositoryError, match="InRelease: it expired on"):
        site.refresh(state)


@pytest.mark.parametrize(
    ("ages", "refusing", "accepting", "cause"),
    [
        ({"Date": -2, "Valid-Until": -1}, "", "check-valid-until=no", "it expired on"),
        ({"Date": -2, "Valid-Until": -1}, "", f"valid-until-min={3 * DAY}", "it expired on"),
        ({"Date": -2}, f"valid-until-max={DAY}", "", "it expired on"),
        ({"Date": 1}, "", "check-date=no", "is in the future"),
        ({"Date": 1}, "", f"date-max-future={2 * DAY}", "is in the future"),
    ],
)
def test_dates_are_judged_as_apt_judges_them(site, ages, refusing, accepting, cause):
    site.write({PACKAGES: stanza("a")}, **{name: date(days * DAY) for name, days in ages.items()})
    with pytest.raises(RepositoryError, match=cause):
        site.refresh(options=refusing)
    assert site.apt_update(options=refusing) is None
    assert site.names(options=accepting) == site.apt_update(options=accepting) == ["a"]


@pytest.mark.parametrize(
    ("asked", "suite", "codename", "is_accepted"),
    [
        ("bookworm", "oldstable", "bookworm", True),
        ("noble-updates", "noble-updates", "noble", True),
        ("buster/updates", "oldoldstable", "buster", True),
        ("noble", "noble-proposed", "noble", False),
        ("bookworm-security", "oldstable", "bookworm", False),
    ],
)
def test_the_release_of_another_suite_is_refused(site, asked, suite, codename, is_accepted):
    site.suite = suite_directory(site.root, asked)
    site.write({PACKAGES: stanza("a")}, Suite=suite, Codename=codename)
    if is_accepted:
        assert site.names(suite=asked) == ["a"]
    else:
        with pytest.raises(RepositoryError, match=f"for the suite {suite}.*not for {asked}$"):
            site.refresh(suite=asked)


def test_signatures(site):
    site.write({PACKAGES: stanza("a")})
    with pytest.raises(RepositoryError, match="InRelease: it is signed by no key in the keyring"):
        site.refresh(key=signing_key("stranger"))
    signed = site.suite / "InRelease"
    signed.write_text(signed.read_text().replace("Components: main", "Components: mail"))
    with pytest.raises(RepositoryError, match=r"InRelease: its signature .* does not match"):
        site.refresh()
    assert site.names(key=None) == ["a"]
    signed.unlink()
    with pytest.raises(RepositoryError, match=r"Release\.gpg: .* not signed.*trusted=yes"):
        site.refresh()
    assert site.names(key=None) == ["a"]
    sign_release(site.suite, site.key, detached=True)
    with (site.suite / "Release").open("a") as release:
        release.write("Label: added\n")
    with pytest.raises(RepositoryError, match=r"/Release: its signature .* does not match"):
        site.refresh()


def test_a_bare_list_needs_trust(site, debs):
    site.root.mkdir()
    shutil.copy(debs.debug, site.root)
    listing = archives.run("dpkg-scanpackages", ".", cwd=site.root)
    (site.root / "Packages.gz").write_bytes(archives.compress(listing, "gz"))
    index = site.refresh(key=None, suite="./")
    assert [package.files[0].path for package in index.packages(Limits())] == [debs.debug.name]
    assert site.refresh(index.state, key=None, suite="./") is None
    with pytest.raises(RepositoryError, match="Release: there is no such file"):
        site.refresh(suite="./")
    with pytest.raises(RepositoryError, match=r"no such file.*no Release file"):
        site.refresh(key=None, suite="typo/")
    site.url = f"file:{site.root}"
    assert site.names(key=None, suite="./") == ["shop-dbgsym"]


def test_weak_checksums_are_refused(site):
    site.write({PACKAGES: stanza("a")})
    site.edit_release(lambda text: text.partition("SHA256:")[0])
    with pytest.raises(RepositoryError, match="no file with a SHA-256 or SHA-512"):
        site.refresh()
    assert site.apt_update() is None


def test_by_hash_outlasts_a_mirror_update_and_falls_back(site, debs):
    publish(site.root, debs.packages, site.key, by_hash=True)
    compressed = site.suite / f"{PACKAGES}.gz"
    content = compressed.read_bytes()
    compressed.unlink()
    compressed.write_bytes(archives.compress(stanza("newer").encode(), "gz"))
    assert site.names() == ["shop", "shop-dbgsym"]
    with pytest.raises(RepositoryError, match=r"Packages\.gz: .* expected sha256"):
        site.refresh(options="by-hash=no")
    compressed.write_bytes(content)
    shutil.rmtree(compressed.with_name("by-hash"))
    assert site.names() == ["shop", "shop-dbgsym"]


def test_a_bucket_may_answer_403_for_what_it_lacks(site, debs, monkeypatch):
    publish(site.root, debs.packages, site.key, detached=True)
    handler = site.server.RequestHandlerClass
    answer = handler.answer

    def answer_as_a_bucket(self, status, *rest):
        answer(self, 403 if status == 404 else status, *rest)

    monkeypatch.setattr(handler, "answer", answer_as_a_bucket)
    assert site.names(options="by-hash=force") == ["shop", "shop-dbgsym"]
    assert any("/by-hash/SHA256/" in path for path in site.server.paths)


def test_a_proxy_that_refuses_is_not_taken_for_a_missing_file():
    url = "https://files.test/InRelease"
    assert may_be_absent(status_error(url, 403))
    refusal = describe_failure(OSError("Tunnel connection failed: 403 Forbidden"), 1)
    assert "403" in refusal and not may_be_absent(NetworkError(url, refusal))


def test_a_list_may_not_unpack_to_more_than_release_says(site):
    text = stanza("a")
    site.write({PACKAGES: text, f"{PACKAGES}.xz": archives.compress(text.encode() * 9, "xz")})
    site.edit_release(lambda release: release.replace(f" {9 * len(text)} ", f" {len(text)} "))
    with pytest.raises(RepositoryError, match=rf"Packages\.xz: .*more than the {len(text)} bytes"):
        site.names()


def test_architectures_and_components(site):
    shared = stanza("data", Architecture="all")
    lists = {
        "main/binary-amd64/Packages": stanza("a", Architecture="amd64") + shared,
        "main/binary-arm64/Packages": stanza("b", Architecture="arm64") + shared,
        "main/binary-all/Packages": shared + stanza("manual", Architecture="all"),
        "main/debug/binary-arm64/Packages": stanza("b-dbgsym", Architecture="arm64"),
    }
    site.write(lists, Architectures="all amd64 arm64 s390x", Components="updates/main")
    both = {"options": "arch=amd64,arm64"}
    assert site.names(**both) == ["a", "b", "data", "manual"]
    assert site.names(options="arch=arm64", components="main/debug") == ["b-dbgsym"]
    assert site.names(options="arch=s390x") == ["data", "manual"]
    for line, cause in [
        ({"options": "arch=riscv64"}, "binary-riscv64/Packages, and its architectures are all, "),
        ({"components": "mian"}, "mian/binary-.*its components are updates/main"),
        ({"kind": "deb-src"}, "main/source/Sources, so the repository has nothing for deb-src"),
    ]:
        with pytest.raises(RepositoryError, match=cause):
            site.refresh(**line)
    site.edit_release(lambda text: f"No-Support-for-Architecture-all: Packages\n{text}")
    assert site.names(**both) == ["a", "b", "data"]
    # Debian's security archive lists binary-all like this, and apt does not ask for it.
    site.release(Architectures="amd64 arm64")
    assert site.names(**both) == ["a", "b", "data"]
    (site.suite / "main/binary-arm64/Packages").unlink()
    with pytest.raises(RepositoryError, match="binary-arm64/Packages: there is no such file"):
        site.refresh(**both)


def test_arch_narrows_a_flat_repository(site):
    lines = [stanza(name, Architecture=name) for name in ("all", "amd64", "arm64")]
    tools.write_files(site.root, {"Packages": "".join(lines)})
    assert site.names(key=None, suite="./") == ["all", "amd64", "arm64"]
    assert site.names(key=None, suite="./", options="arch=arm64") == ["all", "arm64"]


def test_fields_of_debug_packages(site):
    depends = "liba1:any (= 1) | a-tools (=1),\n libc6 (>= 2), b (<= 3)"
    text = (
        stanza("a-dbg", Depends=depends, Build_Ids="AB12 cd34\n ef56 ab12")
        + stanza("linux-image-1-dbg", SHA256="", SHA512="CD" * 64)
        + stanza("a-dev", Depends="liba1 (= 1)").lower().replace("\n", "\r\n")
        + stanza("last", Description="x\n Package: other\n .\n Build-Ids: 99").rstrip()
    )
    site.write({PACKAGES: text})
    packages = list(site.refresh().packages(Limits()))
    assert [(p.release.name, p.build_ids, p.describes) for p in packages] == [
        ("a-dbg", ("ab12", "cd34", "ef56"), ("liba1", "a-tools")),
        ("linux-image-1-dbg", (), ("linux-image-1",)),
        ("a-dev", (), ()),
        ("last", (), ()),
    ]
    assert packages[1].files[0].checksum == "sha512:" + "cd" * 64


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (stanza("a", Filename="pool/../../a.deb"), "a 1: .*is not a path inside the repository"),
        (stanza("a", Filename="http://127.0.0.1/a.deb"), "is not a path inside the repository"),
        (stanza("a", SHA256="", MD5sum="ab" * 16), "a 1: it has no SHA-256"),
        (stanza("a", Size="-1"), "has no valid size"),
        (stanza("a").rstrip() + "\n" + stanza("b"), "two packages"),
        ("<html>\x1b", r"lacks Package or Version: it starts with '<html>\\x1b'"),
    ],
)
def test_a_malformed_list_is_an_error(site, text, cause):
    tools.write_files(site.root, {"Packages": text})
    with pytest.raises(RepositoryError, match=f"/Packages: .*{cause}"):
        site.names(key=None, suite="./")


def test_a_package_must_match_the_index(site, tmp_path):
    package = make_package(tmp_path, "a", "1", {"/a": b"a"})
    publish(site.root, [package], site.key)
    ((file,),) = (package.files for package in site.refresh().packages(Limits()))
    assert file.checksum == "sha256:" + hashlib.sha256(package.read_bytes()).hexdigest()
    (site.root / file.path).write_bytes(bytes(file.size))
    with pytest.raises(RepositoryError, match="expected sha256 checksum"):
        site.repository().download(file, tmp_path / "got")
    assert not (tmp_path / "got").exists()


def test_a_login_is_sent_and_never_shown(site):
    site.write({PACKAGES: stanza("a")})
    site.server.login, plain = "me:s3/cret", site.url
    with pytest.raises(RepositoryError, match="401: check the credentials"):
        site.refresh()
    site.url = plain.replace("://", "://me:s3%2Fcret@")
    assert site.names() == ["a"]
    assert (site.repository().name, site.repository().url) == (f"{plain} stable", plain)
    site.server.down = True
    with pytest.raises(RepositoryError) as raised:
        site.refresh()
    assert (
        str(raised.value) == f"{plain}/dists/stable/InRelease: the server answered with status 503"
    )
