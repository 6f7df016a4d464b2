"""The Builds, Build and Status views, on a server with a repository and an upstream."""

import contextlib
import sqlite3
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from tests.support import tools
from tests.support.file_server import FileServer
from tests.support.product import index, serving, wait_until
from tests.support.repositories_apt import make_debs, publish, sources_line
from tests.support.searched_files import KERNEL_ID, QUERIES, write_searched_files

UNKNOWN = "ab" * 20


@pytest.fixture(scope="module")
def depot(tmp_path_factory, site):
    root = tmp_path_factory.mktemp("depot")
    tree, data = root / "tree", root / "data"
    ids = write_searched_files(tree, root)
    tools.shell(
        """umoci init --layout tree/api; umoci new --image tree/api:1.4
        umoci insert --rootless --image tree/api:1.4 plain /bin/serve""",
        root,
    )
    offered = {name: make_debs(root / name, name) for name in ("cart", "mall", "kiosk")}
    packages = [package for debs in offered.values() for package in debs.packages]
    index(data, "--workers=1", tree)
    with FileServer(publish(root / "archive", packages)) as files:
        flags = "--workers=1", "--repository", sources_line(files.url)
        with serving(data, *flags, env={"SYMSERVER_UPSTREAMS": site.url}) as server:
            yield SimpleNamespace(
                server=server, url=server.url, ids=ids, files=files, data=data, **offered
            )


def listed_ids(browser):
    browser.find("td a")
    return [code.get_attribute("title") for code in browser.all("td code[title]")]


@pytest.mark.parametrize(
    "query", ["libc6-dbg libm", "libm libc6-dbg", "till-tools", "my_mod", "your-mod", "worker"]
)
def test_searches_that_need_more_than_one_name(browser, depot, query):
    browser.open(f"{depot.url}/#/builds?q={quote(query)}")
    assert listed_ids(browser) == [depot.ids[name] for name in QUERIES[query]]


def test_a_search_that_finds_nothing_offers_each_word(browser, depot):
    browser.open(f"{depot.url}/#/builds?q=libc6-dbg+libz")
    browser.find(".warning a", "libc6-dbg").click()
    assert sorted(listed_ids(browser)) == sorted(depot.ids[name] for name in ("libc", "libm"))


def test_a_files_release_and_image(browser, depot):
    browser.open(f"{depot.url}/#/builds?q=count")
    browser.find("td .path", "till-tools 3.1")
    browser.find("td a", "count").click()
    browser.find(".origin", "Package till-tools 3.1")
    browser.open(f"{depot.url}/#/builds?q=serve")
    browser.find("td .path", "Image api:1.4")
    browser.find("td a", "serve").click()
    browser.find(".origin a", "api:1.4").click()
    browser.find("td a.id", "serve")


def test_content_ids(browser, depot):
    browser.open(f"{depot.url}/#/builds?q=unnamed")
    browser.find("td .tag", "content id")
    browser.find("td a", "unnamed").click()
    browser.find("p", "debuggers cannot use it")
    browser.open(f"{depot.url}/#/build/{depot.ids['loose']}")
    browser.find("td", f"Content id {depot.ids['content id of loose']}")
    browser.open(f"{depot.url}/#/build/htlhash-{'0' * 32}")
    browser.find("p", "the very file that ran")


def test_a_kallsyms_build(browser, depot):
    browser.open(f"{depot.url}/#/builds?q={KERNEL_ID[:7]}")
    browser.find("td .tag.good", "kallsyms")
    browser.find("td a").click()
    assert browser.find("h1", "kallsyms").text == "kallsyms"
    assert "From kallsyms" in browser.find(".held", "Symbols").text
    assert browser.texts(".lacking h3") == ["DWARF"]
    assert browser.texts("td .tag") == ["symbols"]
    browser.find("#addresses").send_keys("start_kernel+4\n")
    browser.find(".function", "start_kernel")


@pytest.mark.parametrize("spelling", ["{:.7}", "{:.8}", "{:.32}", "{:.39}", "0x{:.9}"])
def test_a_link_with_part_of_an_id(browser, depot, spelling):
    browser.open(f"{depot.url}/#/build/{spelling.format(depot.ids['libm'].upper())}")
    browser.find("h1", "These builds start like that")
    assert listed_ids(browser) == [depot.ids["libm"]]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (f"{UNKNOWN}a", "This has 41 hex digits"),
        ("abab", "This has 4 hex digits"),
        ("no such/id", "not a whole build-id"),
        ("..", "not a whole build-id"),
        ("", "not a whole build-id"),
        (UNKNOWN, "or upload it"),
    ],
)
def test_a_link_with_no_builds_id_gives_advice(browser, depot, text, advice):
    browser.open(f"{depot.url}/#/build/{quote(text, safe='')}")
    browser.find("p", advice)
    assert browser.all(".error") == []


def test_a_build_that_only_an_upstream_has(browser, depot, site):
    browser.open(f"{depot.url}/#/builds?q={tools.build_id(site.new)}")
    browser.find(".warning a", "ask for this build").click()
    browser.find("h1", "has not been fetched yet")
    browser.find(".offer p", f"The upstream {site.url} has the debug file")
    browser.find(".offer button", "Fetch").click()
    browser.find(".held", "DWARF")
    browser.find("td", "From an upstream")


def test_a_build_that_only_a_repository_has(browser, depot, monkeypatch):
    browser.open(f"{depot.url}/#/build/{depot.cart.build_id[:7]}")
    browser.find("td a", depot.cart.build_id[:16])
    browser.open(f"{depot.url}/#/build/{depot.cart.build_id}?address=leaf", width=360)
    browser.find("h1", "has not been fetched yet")
    browser.find(".offer p", "The debug file is in cart-dbgsym 1.0-1")
    assert not browser.overflows()
    assert not [path for path in depot.files.paths if "/cart" in path]
    monkeypatch.setattr(depot.files, "rate", depot.cart.debug.stat().st_size)
    browser.find(".offer button", "Fetch").click()
    browser.find(".fetching progress")
    browser.find("h1", "cart")
    browser.find(".function", "leaf")
    assert browser.texts(".lacking h3") == ["Sources"]
    browser.find("td", "From an unsigned repository")


def test_fetching_a_package_from_a_search_and_then_the_rest_of_its_build(browser, depot):
    browser.open(f"{depot.url}/#/builds?q=1.0-1+mall", width=360)
    browser.find("p", "No stored build matches")
    assert len(browser.all("tbody tr")) == 2 and not browser.overflows()
    browser.find("button[aria-label*=mall-dbgsym]").click()
    browser.find("tr:has(.tag.good)", "Fetch again")
    assert listed_ids(browser) == [depot.mall.build_id]
    browser.find("td a.id").click()
    browser.find(".lacking", "Executable")
    browser.find(".offer p", "The executable is in mall 1.0-1")
    browser.find(".offer button").click()
    browser.find(".held", "Executable")


def test_a_fetch_that_fails_says_why(browser, depot):
    [package] = depot.files.root.rglob(depot.kiosk.debug.name)
    package.unlink()
    browser.open(f"{depot.url}/#/builds?q=kiosk-dbgsym")
    browser.find("td button", "Fetch").click()
    browser.find("td .error", "404")
    browser.find("#query").send_keys("\b" * len("-dbgsym"))
    browser.find("td", "kiosk 1.0-1")
    assert "Try again" in browser.find("td .error", "404").text
    browser.open(f"{depot.url}/#/build/{depot.kiosk.build_id}")
    browser.find(".offer button").click()
    assert "404" in browser.find(".offer.warning p", "The debug file cannot be had now").text


def test_each_repositorys_state(browser, depot, tmp_path):
    lines = sources_line(depot.files.url), sources_line(depot.files.url, suite="gone")
    with serving(tmp_path, "--workers=1", *(f"--repository={line}" for line in lines)) as server:
        browser.open(f"{server.url}/#/build/{UNKNOWN}")  # it waits for the first refresh
        browser.find("h1", "may exist elsewhere")
        browser.find(".offer.warning", "gone")
        browser.open(f"{server.url}/#/status", width=360, scheme="dark")
        good, gone = (browser.find("tr", suite).text for suite in ("stable", "gone"))
        assert all(part in good for part in ("current", "just now", "6 packages", "3 build-ids"))
        assert all(part in gone for part in ("failing", "404", "Never", "Last tried just now"))
        assert not browser.overflows()

        def refreshed_at():
            return server.get("/status").json()["repositories"][0]["refreshed_at"]

        before = refreshed_at()
        with contextlib.closing(sqlite3.connect(tmp_path / "catalog.sqlite")) as catalog, catalog:
            catalog.execute("UPDATE repositories SET refreshed_at = refreshed_at - 3 * 86400")
        wait_until(lambda: refreshed_at() < before)
        browser.driver.refresh()
        assert "3 days ago" in browser.find("tr", "stale").text
