"""The main paths through the pages, in another browser and in another deployment."""

import pytest
from selenium.webdriver import Keys

from tests.cluster.support import Place
from tests.deploy.test_nginx import ask, nginx
from tests.pages.firefox import open_firefox
from tests.support import tools
from tests.support.backends import Postgres, running
from tests.support.product import wait_until
from tests.unwind.support import native_core

HEADER = "c++ 100%25?/h.h"
MAIN = """volatile int v; int leaf(int);
int main(int count, char **words) { *(volatile int *)8 = leaf(count); }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Its header's path has signs that a proxy must not decode."""
    sources = tools.SOURCES | {"a.c": tools.SOURCES["a.c"].replace("h.h", HEADER)}
    sources["m.c"] = MAIN
    sources[HEADER] = sources.pop("h.h")
    return tools.build_program(tmp_path_factory.mktemp("shop"), sources=sources)


@pytest.fixture(scope="module")
def core(program, tmp_path_factory):
    return native_core(program).rename(tmp_path_factory.mktemp("crash") / "core")


@pytest.fixture(scope="module")
def private(program, host, tmp_path_factory):
    """A server on PostgreSQL that needs its `token` for reading."""
    with running(Postgres) as postgres:
        place = Place(tmp_path_factory.mktemp("data"), postgres.new_catalog())
        place.run("index", program.parent, host.directory / "full")
        authorization = place.token()
        with place.serving(require_read_token="true") as server:
            server.authorization = authorization
            server.token = authorization["Authorization"].removeprefix("Bearer ")
            yield server


def walk(browser, url, token, program, core, profile):
    build_id, leaf = tools.build_id(program), tools.address_of(program, "leaf")
    browser.open(f"{url}#/builds")
    browser.find("#query").send_keys("pr")
    browser.find("input[type=password]")
    browser.press("og")
    wait_until(lambda: browser.driver.current_url.endswith("?q=prog"), 30)
    browser.find("input[type=password]").send_keys(token, Keys.ENTER)
    browser.find("td a", "prog").click()

    browser.find("#addresses").send_keys(f"{leaf:x} main+0", Keys.ENTER)
    assert browser.texts(".function") == ["twice", "leaf", "main"]
    browser.find("a.button", "debuginfo").click()
    assert browser.downloaded("prog.debug") == program.read_bytes()

    browser.find("nav a", "Status").click()
    assert browser.find(".command pre", "URLS").text.endswith(f"={url.rstrip('/')}")
    browser.find("a", "Metrics").click()
    browser.find(".document", "# TYPE ")

    browser.find("nav a", "Resolve").click()
    browser.paste(f"    #0 0x1  (/srv/app+{leaf:#x}) (BuildId: {build_id})\n")
    browser.find(".place", f"{HEADER}:1").click()
    assert tools.SOURCES["h.h"].strip() in browser.find(".source mark").text

    browser.drop(core)
    browser.find("button", "Send and unwind").click()
    browser.find("h2", "SIGSEGV at address 0x8")
    browser.find(".place", "m.c:2")

    browser.drop(profile)
    browser.driver.switch_to.frame(browser.find("iframe"))
    label = browser.find("#frames text", "in_parent")
    width = "return arguments[0].parentNode.width.baseVal.value / innerWidth"
    assert 0.02 < browser.driver.execute_script(width, label) < 0.6
    label.click()
    browser.find("#reset")
    assert browser.driver.execute_script(width, label) > 0.9
    browser.driver.switch_to.default_content()


def test_in_firefox(private, program, core, host, tmp_path):
    with open_firefox(tmp_path) as firefox:
        walk(firefox, f"{private.url}/", private.token, program, core, host.recording)
        assert firefox.complaints() == []


def test_behind_nginx_under_a_prefix(browser, private, program, core, host, tmp_path):
    with nginx(tmp_path, private.port, has_prefix=True) as proxy:
        url = f"https://127.0.0.1:{proxy.port}/symbols"
        browser.open(url)
        assert browser.driver.current_url == f"{url}/"
        walk(browser, f"{url}/", private.token, program, core, host.recording)
        # A debuginfod client leaves the slashes and dots of a source's path as they are.
        path = f"/symbols/buildid/{tools.build_id(program)}/source{program.parent}/x/..//%61.c"
        source = ask(proxy, "GET", path, headers=private.authorization)
        assert source == (200, program.with_name("a.c").read_bytes())
