"""What every view shares: tokens, downloads, proxies, the focus, and signs of work."""

import contextlib
import http.server
import os
import threading
from types import SimpleNamespace

import pytest

from tests.support import tools
from tests.support.product import index, serving, symserver, wait_until
from tests.uploads.support import bearer, guarded_server

PASSWORD = "input[type=password]"


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with guarded_server(tmp_path_factory.mktemp("data"), require_read_token="true") as server:
        yield server


@pytest.fixture
def proxy(site):
    """Passes GETs on to the site. But it sends `answer`, if that is set, for all except the pages'
    own files, and holds those requests back while `is_open` is clear."""
    state = SimpleNamespace(answer=None, is_open=threading.Event(), server=site.server)
    state.is_open.set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_data = not self.path.startswith("/ui")
            if is_data:
                state.is_open.wait(60)
            if is_data and state.answer:
                status, headers, body = state.answer
            else:
                status, headers, body = state.server.get(self.path)
            with contextlib.suppress(ConnectionError):  # the page may have given up the request
                self.send_response(status)
                self.send_header("Content-Type", headers["Content-Type"])
                self.end_headers()
                self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{server.server_port}/ui"
        yield state
        state.is_open.set()
        server.shutdown()


def download_before_and_after_a_better_file(browser, server, data, directory, token=None):
    whole = tools.build_program(directory / "whole")
    worse = directory / "worse/prog"
    worse.parent.mkdir()
    tools.run("objcopy", "--strip-debug", whole, worse)
    tools.run("objcopy", "--only-keep-debug", worse)  # a debug file with symbols but no DWARF
    os.utime(worse, (0, 10**9))  # the older a file is, the longer a browser trusts its copy
    index(data, worse)
    browser.open(f"{server.url}/#/build/{tools.build_id(whole)}")
    if token:
        browser.find(PASSWORD).send_keys(token, "\n")
    browser.find("a.button", "debuginfo").click()
    assert browser.downloaded("prog.debug") == worse.read_bytes()
    index(data, whole)
    route, headers = f"/buildid/{tools.build_id(whole)}/debuginfo", bearer(token)
    wait_until(lambda: server.get(route, headers).body == whole.read_bytes())
    browser.find("a.button", "debuginfo").click()
    assert browser.downloaded("prog.debug") == whole.read_bytes()


def test_downloads_from_an_open_server(browser, tmp_path):
    with serving(tmp_path / "data", "--workers=1") as server:
        download_before_and_after_a_better_file(browser, server, tmp_path / "data", tmp_path)


def test_downloads_with_a_token_until_it_is_revoked(browser, private, tmp_path):
    data = private.data
    token = symserver("token", "create", "brief", "--scope=read", "--data", data).stdout.strip()
    download_before_and_after_a_better_file(browser, private, data, tmp_path, token)
    symserver("token", "revoke", "brief", "--data", data)
    wait_until(lambda: private.get("/status", bearer(token)).status == 401)
    browser.find("a.button", "debuginfo").click()
    browser.find(".error", "was revoked")
    assert list(browser.downloads.iterdir()) == []


def test_links_to_documents_carry_the_token(browser, private):
    browser.open(f"{private.url}/#/api")
    browser.find("a", "openapi.json").click()
    browser.find("h1", "OpenAPI")
    browser.find(PASSWORD).send_keys(private.tokens["read"], "\n")
    expected = private.get("/openapi.json", bearer(private.tokens["read"])).body
    shown = browser.find(".document").get_property("textContent")
    browser.find("button", "Save").click()
    assert shown.encode() == browser.downloaded("openapi.json") == expected
    browser.find("nav a", "Status").click()
    browser.find("a", "Metrics").click()
    browser.find(".document", "# TYPE ")


def test_a_late_prompt_leaves_typing_where_it_is(browser, private, proxy):
    proxy.server = private
    browser.open(f"{proxy.url}#/builds")
    browser.find("#query").send_keys("lib")
    browser.find(PASSWORD)
    proxy.is_open.clear()
    browser.press("c6")
    assert browser.find("#query").get_property("value") == "libc6"
    # The answer to that search replaces the prompt while the token is being typed.
    browser.find(".working")
    browser.find(PASSWORD).send_keys("sym_")
    proxy.is_open.set()
    wait_until(lambda: not browser.all(".working"))
    browser.press("abc")
    assert browser.find(PASSWORD).get_property("value") == "sym_abc"


def test_old_content_is_marked_while_new_is_awaited(browser, proxy):
    browser.open(f"{proxy.url}#/builds?q=prog")
    browser.find("td a", "prog")
    proxy.is_open.clear()
    browser.press(" new")
    browser.find(".working", "Working")
    wait_until(lambda: float(browser.find(".outlet > table").value_of_css_property("opacity")) < 1)
    proxy.is_open.set()
    wait_until(lambda: not browser.all(".working, [aria-busy]"))
    assert browser.texts("td a") == ["prog"]


def test_a_proxys_own_page_is_named_as_such(browser, site, proxy):
    page = b"<html><body><h1>Sign in</h1></body></html>"
    browser.open(f"{proxy.url}#/build/{tools.build_id(site.old)}")
    browser.find("a.button", "debuginfo")
    proxy.answer = 200, {"Content-Type": "text/html"}, page
    browser.find("a.button", "debuginfo").click()
    browser.find(".error", "A proxy answered in place of symserver, with status 200")
    browser.driver.refresh()
    for status, media_type in (
        *((status, "text/html") for status in (401, 404, 413, 200, 502)),
        (200, "text/plain"),
    ):
        proxy.answer = status, {"Content-Type": media_type}, page
        browser.find("button", "Try again").click()
        browser.find(".error", f"A proxy answered in place of symserver, with status {status}")
    proxy.answer = None
    browser.find("button", "Try again").click()
    browser.find("h1", "prog")
