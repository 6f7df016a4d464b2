"""The routes that the pages need."""

from urllib.parse import quote

import pytest

from tests.support import tools
from tests.support.product import index, serving

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def test_only_browsers_get_the_pages(site):
    banner, page = site.server.get("/", {"Accept": "*/*"}), site.server.get("/", BROWSER)
    assert banner.body.startswith(b"symserver ") and page.body.startswith(b"<!doctype html>")
    assert banner.headers["Vary"] == page.headers["Vary"] == "Accept"
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert site.server.get("/ui", {"If-None-Match": page.headers["ETag"]}).status == 304
    assert site.server.get("/ui/..%2Fpages.py").status == 404


def test_an_operators_own_page_still_needs_the_token(tmp_path):
    (tmp_path / "home.html").write_text("internal")
    env = {"SYMSERVER_HOME_HTML": tmp_path / "home.html", "SYMSERVER_REQUIRE_READ_TOKEN": "true"}
    with serving(tmp_path / "data", env=env) as server:
        assert [server.get(path, BROWSER).status for path in ("/", "/ui")] == [401, 200]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("pro", ["old", "new"]),
        ("prog /NEW/", ["new"]),
        ("old/prog", ["old"]),
        ("shop", ["stripped"]),
        ("till shop_1.2", ["stripped"]),
        ("till shop_1.3", []),
        ("<img", ["long"]),
        ("%", []),
        ("\x1c", []),
        ("{old}", ["old"]),
        ("0x{old}", ["old"]),
    ],
)
def test_search(site, query, expected):
    query = query.format(old=tools.build_id(site.old)[:9].upper())
    found = site.server.get(f"/search?q={quote(query)}").json()
    ids = sorted(tools.build_id(getattr(site, name)) for name in expected)
    assert (sorted(build["build_id"] for build in found["builds"]), found["complete"]) == (
        ids,
        True,
    )


def test_a_long_list_is_cut_and_the_newest_come_first(site, tmp_path):
    old_id, content = bytes.fromhex(tools.build_id(site.old)), site.old.read_bytes()
    copies = {f"{n}/app": content.replace(old_id, bytes([n]) * 20) for n in range(1, 103)}
    last = {"app": copies.pop("7/app")}
    index(tmp_path / "data", tools.write_files(tmp_path / "earlier", copies))
    index(tmp_path / "data", tools.write_files(tmp_path / "later", last))
    with serving(tmp_path / "data") as server:
        found = server.get("/search?q=app").json()
        assert server.get("/search?q=").status == 400
    assert (len(found["builds"]), found["complete"]) == (100, False)
    assert found["builds"][0]["build_id"] == "07" * 20


def test_the_most_wanted_builds(site, tmp_path):
    build_id = tools.build_id(site.old)
    with serving(tmp_path) as server:
        server.get(f"/buildid/{'ee' * 20}/debuginfo")
        server.get(f"/buildid/{build_id}/debuginfo")
        server.get(f"/buildid/{build_id}/executable", {"Range": "bytes=0-1"})
        server.symbolize(build_id, [1])

        def wanted():
            return [tuple(build.values()) for build in server.get("/status").json()["wanted"]]

        assert wanted() == [(build_id, 3), ("ee" * 20, 1)]
        index(tmp_path, site.old)
        assert wanted() == [("ee" * 20, 1)]
