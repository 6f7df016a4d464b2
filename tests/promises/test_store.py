"""A store that any release wrote opens, whole, on SQLite and on PostgreSQL with S3."""

import hashlib
import json
from urllib.parse import urlencode

import pytest

import symserver
from tests.promises import internals
from tests.promises.builds import BUILDS, CODE, KERNEL_ID, debug_member, in_url
from tests.promises.release_store import (
    PINNED,
    PINNED_AHEAD,
    RELEASES,
    TOKEN_SCOPES,
    make_release_store,
)

# The SHA-256 of each released migration's statements, as JSON.
RELEASED_MIGRATIONS = [
    "e3f9bf781a75ed20e4914e2bb295385a855f2f7f73b1c749803105b5353e5ab2",  # 0.1.0
    "eb5dffd97e0e8303dac5952c37a4ea8fbc8db2c599cdc67d1985b773c5451e15",
    "3e77f5b989bf2a397ac881b15d99a681acb8776bacb9002539a967e4bcd2a953",
    "56a6225a27a79476e39445c6f13228ed344c8556439aaf9d87a87783c04a8685",
    "f4930c7a37b2bf8e19dc2eb6366a50737dd8abf57153491ef6e47532fb06fdae",
    "c08e6a8b9bca226280603438dc359310967101d78d13089d1d1d7dd204c9e0aa",  # 0.2.0
]
ALL_IDS = {KERNEL_ID, *(build.id for build in BUILDS.values())}
FILES = 1 + sum(bool(f) for b in BUILDS.values() for f in (b.executable, b.debuginfo, b.companion))
SOURCES = sum(len(build.sources or ()) for build in BUILDS.values())


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def store(tmp_path_factory, backends, release):
    return make_release_store(tmp_path_factory.mktemp("release"), *backends, release=release)


@pytest.fixture(scope="module")
def server(store):
    with store.serving() as running:
        yield running


def frames_at_code(server, build):
    [result] = server.symbolize(build.id, [CODE])["results"]
    assert "reasons" not in result, result
    return [(frame["function"], frame["file"], frame["line"]) for frame in result["frames"]]


def assert_whole(server, build):
    for role in ("executable", "debuginfo"):
        if content := getattr(build, role):
            answer = server.get(f"/buildid/{in_url(build.id)}/{role}")
            assert (answer.status, answer.body) == (200, content)
    for path, content in (build.sources or {}).items():
        answer = server.get(f"/buildid/{build.id}/source{path}")
        assert (answer.status, answer.body) == (200, content)
    assert frames_at_code(server, build) == build.frames


def test_a_released_migration_is_never_edited():
    released = internals.migrations()[: len(RELEASED_MIGRATIONS)]
    digests = [hashlib.sha256(json.dumps(list(each)).encode()).hexdigest() for each in released]
    assert digests == RELEASED_MIGRATIONS, "Stores have already run it: append a migration instead."


@pytest.mark.parametrize("name", BUILDS)
def test_a_build_has_its_files_sources_and_lines(server, name):
    assert_whole(server, BUILDS[name])


def test_kallsyms_still_names_functions(server):
    anchor = {"symbol": "_stext", "address": "0xffffffff9a000000"}
    module = server.symbolize(KERNEL_ID, ["0xffffffff9a000184"], kind="runtime", anchor=anchor)
    assert module["results"][0]["symbol"] == {"name": "rest_init", "offset": 4, "size": 0x80}


def test_companions_are_held(server):
    for name, kind in (("deb-1.0", "dwz"), ("split", "dwo")):
        companions = server.get(f"/buildid/{BUILDS[name].id}").json()["companions"]
        assert [(each["kind"], each["held"]) for each in companions] == [(kind, True)]


def test_files_keep_their_origins_and_trust(store, server):
    def held(build_id):
        files = server.get(f"/buildid/{build_id}").json()["files"]
        return {(f["trust"], o["path"], o.get("member")) for f in files for o in f["origins"]}

    loose = {("scanned", f"{store.tree}/bin/{name}", None) for name in ("shop", "shop.debug")}
    assert held(BUILDS["loose"].id) == loose
    for version in ("1.0", "1.1"):
        build = BUILDS[f"deb-{version}"]
        assert held(build.id) == {
            ("scanned", f"{store.tree}/pool/shop_{version}-1_amd64.deb", "/usr/bin/shop"),
            (
                "scanned",
                f"{store.tree}/pool/shop-dbgsym_{version}-1_amd64.deb",
                debug_member(build),
            ),
        }
    assert held(BUILDS["uploaded"].id) == {("uploaded", "upload:checkout.debug", None)}
    assert held(KERNEL_ID) == {("uploaded", f"upload:{KERNEL_ID}.kallsyms", None)}
    [(trust, url, _)] = held(BUILDS["upstream"].id)
    assert trust == "upstream"
    assert url.endswith(f"/buildid/{BUILDS['upstream'].id}/debuginfo")


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("shop-dbgsym", ["deb-1.0", "deb-1.1"]),
        ("shop-dbgsym_1.1", ["deb-1.1"]),
        ("basket", ["split"]),
        ("till", ["go"]),
        ("checkout", ["uploaded"]),
        (BUILDS["upstream"].id[:12], ["upstream"]),
    ],
)
def test_search_finds_builds(server, query, names):
    found = {build["build_id"] for build in server.get(f"/search?q={query}").json()["builds"]}
    assert found & ALL_IDS == {BUILDS[name].id for name in names}


def test_metadata_lists_files(store, server):
    def listed(key, value):
        results = server.get(f"/metadata?{urlencode({'key': key, 'value': value})}").json()
        return {(each["buildid"], each["type"]) for each in results["results"]}

    packaged = {(BUILDS[name].id, "executable") for name in ("deb-1.0", "deb-1.1")}
    assert listed("file", "/usr/bin/shop") == packaged
    loose = {(BUILDS["loose"].id, role) for role in ("executable", "debuginfo")}
    assert listed("glob", f"{store.tree}/bin/shop*") == loose


def test_tokens_are_listed_and_keep_their_scopes(store, server):
    listed = json.loads(store.run("token", "list", "--json"))["tokens"]
    assert {token["name"]: token["scopes"] for token in listed} == TOKEN_SCOPES
    digests = [hashlib.sha256(BUILDS["uploaded"].debuginfo).hexdigest(), "0" * 64]

    def ask(headers):
        return server.post("/uploads/missing", {"sha256": digests}, headers)

    assert ask(store.bearer("ci")).json()["missing"] == digests[1:]
    assert ask(store.bearer("reader")).status == 403
    assert ask({"Authorization": "Bearer sym_" + "0" * 64}).status == 401


def test_verify_finds_every_file_sound(store):
    result = store.json("verify")
    assert (result["damaged"], result["catalog_problems"]) == ([], [])
    assert (result["files"], result["sources"]) == (FILES, SOURCES)


def test_a_rescan_of_the_unchanged_tree_reads_and_adds_nothing(store):
    before = store.json("status")
    assert (before["files"], before["conflicts"]) == (FILES, [])
    assert [failure["path"] for failure in before["failed"]] == [f"{store.tree}/bin/broken"]
    summary = store.json("index", store.tree)
    assert summary["files_unchanged"] == sum(path.is_file() for path in store.tree.rglob("*"))
    assert (summary["files_read"], summary["files_added"], summary["sources_found"]) == (0, 0, 0)
    assert [failure["new"] for failure in summary["failed"]] == [False]


def test_a_pin_keeps_its_build_with_companion_and_sources_from_gc(tmp_path, backends, release):
    release_store = make_release_store(tmp_path, *backends, release=release)
    assert set(release_store.run("pin").split()) == {PINNED.id, PINNED_AHEAD}
    deleted = release_store.json("gc", "--max-age", "1d")["deleted"]
    assert {build["build_id"] for build in deleted} == ALL_IDS - {PINNED.id}
    with release_store.serving() as server:
        assert_whole(server, PINNED)
        assert server.get(f"/buildid/{BUILDS['deb-1.1'].id}/debuginfo").status == 404


def test_the_python_package_can_be_the_first_to_open_it(tmp_path, release):
    build = BUILDS["split"]
    with symserver.open_store(make_release_store(tmp_path, release=release).data) as symbols:
        [module] = symbols.symbolize([symserver.Module(build.id, [CODE])])
    assert [(f.function, f.file, f.line) for f in module.results[0].frames] == build.frames
