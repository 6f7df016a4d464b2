"""Repositories that createrepo_c makes, of packages that rpmbuild makes and rpmsign signs."""

import hashlib
import pickle
import shutil
import struct

import pytest
from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.base.release import Release, ReleaseFormat
from indexer.repositories.declarations import parse_repositories
from indexer.repositories.model import PackageKind, RenewedIndex, RepositoryError
from indexer.repositories.openpgp import Keyring
from indexer.repositories.rpm.package_signature import check_rpm
from tests.support import archives, tools
from tests.support.file_server import FileServer, make_certificates
from tests.support.repositories_rpm import make_rpms, publish_rpms, sign_rpms
from tests.support.signing import SigningKey, signing_key

REPOMD = "repodata/repomd.xml"


@pytest.fixture(scope="module")
def rpms(tmp_path_factory):
    return make_rpms(tmp_path_factory.mktemp("rpmbuild"), tags="Epoch: 2")


@pytest.fixture(scope="module")
def signed_rpm(rpms, tmp_path_factory):
    copy = tmp_path_factory.mktemp("signed") / rpms.binary.name
    sign_rpms([shutil.copy(rpms.binary, copy)], signing_key())
    return copy


@pytest.fixture
def server(tmp_path):
    with FileServer(tmp_path / "www") as running:
        yield running


def declare(value):
    [repository] = parse_repositories([str(value)])
    return pickle.loads(pickle.dumps(repository))


def with_key(url, options=""):
    return declare(f"rpm [gpgkey={signing_key().armoured} {options}] {url}")


def offered(repository, scratch):
    return list(repository.refresh(None, scratch).packages(Limits()))


def fetch(repository, package, scratch):
    repository.download(package.files[0], scratch / "fetched")
    repository.check_package(package, scratch / "fetched")
    return (scratch / "fetched").read_bytes()


def at(seconds):
    return [f"--revision={seconds}", "--set-timestamp-to-revision"]


def test_a_signed_index_offers_builds_and_vouches_for_packages(rpms, server, tmp_path):
    publish_rpms(server.root, rpms, index_key=signing_key())
    repository = with_key(server.url)
    packages = {p.files[0].path.removeprefix("Packages/"): p for p in offered(repository, tmp_path)}
    assert {name: fetch(repository, p, tmp_path) for name, p in packages.items()} == {
        rpm.name: rpm.read_bytes() for rpm in rpms
    }
    binary, debuginfo, debugsource, source = (packages[rpm.name] for rpm in rpms)
    arch = tools.run("rpm", "--eval", "%_arch").strip()
    assert binary.release == Release(ReleaseFormat.RPM, "shop", "2:1.0-1", arch, "shop", "1.0-1")
    tools.run("bsdtar", "-xf", rpms.binary, "-C", tmp_path)
    assert debuginfo.build_ids == (tools.build_id(tmp_path / "usr/bin/shop"),)
    assert (debuginfo.describes, debugsource.describes, binary.build_ids) == (("shop",), (), ())
    assert (source.kind, debugsource.kind) == (PackageKind.SOURCE, PackageKind.BINARY)
    assert source.release.shares_sources_with(debuginfo.release)

    (server.root / "Packages" / rpms.binary.name).write_bytes(rpms.binary.read_bytes()[::-1])
    with pytest.raises(RepositoryError, match="expected sha256 checksum"):
        fetch(repository, binary, tmp_path)


def test_refreshing(rpms, server, tmp_path):
    key, repository = signing_key(), with_key(server.url)
    publish_rpms(server.root, [rpms.binary], index_key=key, options=at(2000))
    state = repository.refresh(None, tmp_path).state
    server.requests.clear()
    assert repository.refresh(state, tmp_path) is None
    assert server.paths == [f"/{REPOMD}"]

    publish_rpms(server.root, [], index_key=key, options=at(3000))
    renewed = repository.refresh(state, tmp_path)
    assert isinstance(renewed, RenewedIndex)
    publish_rpms(server.root, [rpms.source], index_key=key, options=at(2500))
    assert len(list(repository.refresh(state, tmp_path).packages(Limits()))) == 2
    with pytest.raises(RepositoryError, match=r"repomd\.xml: it is older"):
        repository.refresh(renewed.state, tmp_path)

    with (server.root / REPOMD).open("a") as repomd:
        repomd.write("\n")
    with pytest.raises(RepositoryError, match=r"repomd\.xml: its signature .* does not match"):
        repository.refresh(state, tmp_path)
    (server.root / f"{REPOMD}.asc").unlink()
    with pytest.raises(RepositoryError, match="used to be signed"):
        repository.refresh(state, tmp_path)
    with pytest.raises(RepositoryError, match=r"it has no repomd\.xml\.asc"):
        with_key(server.url, "repo_gpgcheck=1").refresh(None, tmp_path)
    server.down = True
    with pytest.raises(RepositoryError, match="status 503"):
        repository.refresh(state, tmp_path)


@pytest.mark.parametrize("compression", ["xz", "bz2", "zst"])
def test_each_compression_of_the_list(rpms, tmp_path, compression):
    # This createrepo_c cannot write zstd, so the list is compressed here.
    root = publish_rpms(tmp_path / "a b", [rpms.binary])
    [primary] = root.glob("repodata/*primary*")
    repomd, before = (root / REPOMD).read_text(), primary.read_bytes()
    primary.write_bytes(
        after := archives.compress(tools.run("zcat", primary).encode(), compression)
    )
    old, new = (hashlib.sha256(content).hexdigest() for content in (before, after))
    repomd = repomd.replace(f">{old}<", f">{new}<").replace(f">{len(before)}<", f">{len(after)}<")
    (root / REPOMD).write_text(repomd)
    repository = declare(f"rpm [trusted=yes] {root.as_uri()}")
    [package] = offered(repository, tmp_path)
    assert fetch(repository, package, tmp_path) == rpms.binary.read_bytes()
    assert not repository.is_verified


def test_where_only_packages_are_signed(rpms, signed_rpm, server, tmp_path):
    publish_rpms(server.root, [signed_rpm, rpms.debuginfo])
    repository = with_key(server.url)
    signed, unsigned = sorted(offered(repository, tmp_path), key=lambda p: p.release.name)
    assert fetch(repository, signed, tmp_path) == signed_rpm.read_bytes()
    with pytest.raises(RepositoryError, match=r"debuginfo.*: it is not signed.*trusted=yes"):
        fetch(repository, unsigned, tmp_path)

    newer = replace(signed, release=replace(signed.release, version="2:1.1-1"))
    with pytest.raises(RepositoryError, match=r"lists it as shop-2:1\.1-1.*it is shop-2:1\.0-1"):
        fetch(repository, newer, tmp_path)
    content = signed_rpm.read_bytes()
    for changed, cause in [
        (content.replace(b"MIT", b"BSD"), "does not match its content"),
        (content + b"\0", "payload is not the one"),
        (content[:200], "cut short"),
    ]:
        (tmp_path / "changed").write_bytes(changed)
        with pytest.raises(RepositoryError, match=cause):
            repository.check_package(signed, tmp_path / "changed")
    stranger = declare(f"rpm [gpgkey={SigningKey().keyring}] {server.url}")
    with pytest.raises(RepositoryError, match="no key in the keyring"):
        stranger.check_package(signed, signed_rpm)


def test_an_old_package_is_signed_together_with_its_payload(tmp_path):
    """Before 4.14, rpm wrote no digest of the payload. Here that tag gets another number."""
    content = archives.make_rpm(tmp_path / "new.rpm", {"/a": b"text"}).read_bytes()
    digest_tag = struct.pack(">II", 5092, 8)
    assert content.count(digest_tag) == 1
    content = content.replace(digest_tag, struct.pack(">II", 5091, 8))
    signed = content[content.index(b"\x8e\xad\xe8\x01", 100) :]
    (tmp_path / "signed").write_bytes(signed)
    signature = (
        signing_key().detach(tmp_path / "signed", tmp_path / "sig", "--no-armor").read_bytes()
    )
    query = tools.run("rpm", "-qp", "--qf", "%{NAME} %{EVR} %{ARCH}", tmp_path / "new.rpm")

    def check(tag, rest):
        header = struct.pack(
            ">4s4x6I", b"\x8e\xad\xe8\x01", 1, len(signature), tag, 7, 0, len(signature)
        )
        padding = bytes(-len(signature) % 8)
        (tmp_path / "old.rpm").write_bytes(content[:96] + header + signature + padding + rest)
        keyring = Keyring.from_files([signing_key().keyring])
        check_rpm(tmp_path / "old.rpm", Release(ReleaseFormat.RPM, *query.split()), keyring)

    check(1002, signed)
    with pytest.raises(RepositoryError, match="does not match"):
        check(1002, signed + b"\0")
    with pytest.raises(MalformedError, match="covers only its header"):
        check(268, signed)


def test_xml_base_leads_elsewhere_but_not_to_local_files(rpms, server, tmp_path):
    with FileServer(server.root) as pool:
        server.login = "me:secret"
        repository = declare(f"rpm [trusted=yes] {server.url.replace('//', '//me:secret@')}")
        publish_rpms(server.root, [rpms.binary], options=[f"--baseurl={pool.url}"])
        [package] = offered(repository, tmp_path)
        assert fetch(repository, package, tmp_path) == rpms.binary.read_bytes()
    assert [request.headers["Authorization"] for request in pool.requests] == [None]
    publish_rpms(server.root, [], options=[f"--baseurl={server.root.as_uri()}"])
    with pytest.raises(RepositoryError, match="names a local file"):
        fetch(repository, offered(repository, tmp_path)[0], tmp_path)


@pytest.mark.parametrize("kind", ["metalink", "mirrorlist"])
def test_mirrors_are_tried_in_turn(rpms, server, tmp_path, kind):
    publish_rpms(server.root / "good", [rpms.binary])
    publish_rpms(server.root / "stale", [])
    digest = hashlib.sha256((server.root / "good" / REPOMD).read_bytes()).hexdigest()
    links = "".join(
        f'<url preference="{preference}">{server.url}/{name}/{REPOMD}</url>'
        for name, preference in [("good", 1), ("stale", 2), ("absent", 3)]
    )
    lists = {
        "metalink": '<metalink xmlns="http://www.metalinker.org/"><files><file name="repomd.xml">'
        f'<verification><hash type="sha256">{digest}</hash></verification>'
        f"<resources>{links}</resources></file></files></metalink>",
        "mirrorlist": f"#\n{server.root.as_uri()}/stale\n{server.url}/no\n{server.url}/good/\n",
    }
    tools.write_files(server.root, lists)
    (tmp_path / "a.repo").write_text(f"[a]\n{kind}={server.url}/{kind}?repo=f&key=k\ntrusted=1\n")
    repository = declare(tmp_path / "a.repo")
    assert repository.name == f"{server.url}/{kind}?repo=f a"
    index = repository.refresh(None, tmp_path)
    [package] = index.packages(Limits())
    assert fetch(declare(tmp_path / "a.repo"), package, tmp_path) == rpms.binary.read_bytes()
    server.requests.clear()
    assert repository.refresh(index.state, tmp_path) is None
    assert len(server.requests) == {"metalink": 1, "mirrorlist": 3}[kind]


def test_a_repo_file_with_variables_a_login_and_certificates(signed_rpm, tmp_path, monkeypatch):
    tls = make_certificates(tmp_path / "tls")
    monkeypatch.setenv("DNF_VAR_releasever", "9.4")
    publish_rpms(tmp_path / "www/9" / tools.run("uname", "-m").strip() / "os", [signed_rpm])
    with FileServer(tmp_path / "www", login="me:100%", tls=tls, wants_certificate=True) as server:
        text = (
            f"[off]\nenabled=0\nbaseurl={server.url}/$unknown\n"
            f"[on]\nbaseurl={server.url}/absent\n"
            f"  {server.url}/$releasever_major/${{basearch}}/${{part:-os}}\n"
            f"gpgcheck=1\ngpgkey=file://{signing_key().armoured}\nusername=me\npassword=100%\n"
            f"sslcacert={tls.authority}\n"
        )
        (tmp_path / "a.repo").write_text(text)
        with pytest.raises(RepositoryError):
            offered(declare(tmp_path / "a.repo"), tmp_path)
        assert not server.requests
        text += f"sslclientcert={tls.certificate}\nsslclientkey={tls.key}\n"
        (tmp_path / "a.repo").write_text(text)
        repository = declare(tmp_path / "a.repo")
        [package] = offered(repository, tmp_path)
        assert fetch(repository, package, tmp_path) == signed_rpm.read_bytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rpm http://me:secret@127.0.0.1/", "no gpgkey.*trusted=yes"),
        ("rpm [gpgkey=https://127.0.0.1/key] http://127.0.0.1/", "must be a local file"),
        ("rpm [gpgkey=/absent] http://127.0.0.1/", "cannot read the key file /absent"),
        ("rpm [trusted=perhaps] http://127.0.0.1/", "trusted must be"),
        ("rpm [signed-by=key] http://127.0.0.1/", "an option is"),
        ("rpm [trusted=yes] http://127.0.0.1/ main", "must have the form"),
        ("rpm [trusted=yes] ftp://me:secret@127.0.0.1/", "its URL must be"),
        ("[a]\nbaseurl=http://me:$secret@127.0.0.1/$nothing", r"\[a\]: \$nothing has no value"),
        ("[a]\nbaseurl=http://127.0.0.1/\ngpgkey=k\ngpgcheck=0\nrepo_gpgcheck=0", "trusted=yes"),
        ("[a]\nname=a", "no baseurl"),
        ("[a]\nsecret", r"a\.repo, line 2"),
        ("password=secret", r"a\.repo, line 1"),
    ],
)
def test_a_faulty_declaration(tmp_path, text, cause):
    (tmp_path / "a.repo").write_text(text)
    with pytest.raises(MalformedError, match=cause) as caught:
        declare(text if text.startswith("rpm") else tmp_path / "a.repo")
    assert "secret" not in str(caught.value)
