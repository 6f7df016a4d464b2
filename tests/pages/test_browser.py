"""The pages, as a person uses them."""

import random
import re
from urllib.parse import urlencode

import pytest
from selenium.webdriver import Keys

from tests.pages.conftest import MARKUP
from tests.support import tools
from tests.support.product import serving
from tests.uploads.support import guarded_server, put

UNKNOWN = "ab" * 20


def frame(program, symbol="leaf"):
    offset = tools.address_of(program, symbol)
    return f"    #0 0x1  (/srv/app+{offset:#x}) (BuildId: {tools.build_id(program)})\n"


def test_a_pasted_trace_by_keyboard(browser, site):
    browser.open(site.url)
    browser.find("#text")
    lost = f"SUMMARY: AddressSanitizer: SEGV (/srv/lost+0x10) (BuildId: {UNKNOWN})"
    browser.press(f"ERROR\n{frame(site.old)}{lost}", Keys.CONTROL, Keys.ENTER)
    browser.find("h2", "1 of 2 frames resolved")
    assert browser.texts(".function") == ["twice", "leaf"]
    assert browser.texts(".context") == ["ERROR", lost]
    assert browser.texts(".entry .tag") == ["inlined"]
    assert "No file with this build-id is stored" in browser.find(".unresolved .reason").text
    for _ in range(20):
        if "h.h:1" in browser.driver.switch_to.active_element.text:
            break
        browser.press(Keys.TAB)
    browser.press(Keys.ENTER)
    assert tools.SOURCES["h.h"].strip() in browser.find(".source mark").text
    browser.find(".module a", "lost").click()
    browser.find("h1", "This build is not here")
    browser.driver.back()
    browser.find(".source mark")
    browser.find("button", "Save").click()
    assert b" in twice " in browser.downloaded("resolved.txt")


def test_picking_among_builds_of_one_name(browser, site, tmp_path):
    address = tools.address_of(site.old, "leaf")
    assert address == tools.address_of(site.new, "leaf")
    (tmp_path / "crash.log").write_text(f"#0 0x1  (/srv/prog+{address:#x})\r\n", encoding="utf-16")
    browser.open(site.url)
    browser.drop(tmp_path / "crash.log")
    browser.find(".reason", "Several builds match")
    for program, name in ((site.old, "twice"), (site.new, "double_it")):
        browser.find(f"option[value='{tools.build_id(program)}']").click()
        browser.find(".function", name)


def test_long_names_and_markup_stay_tidy_text(browser, site):
    [symbol] = [name for name in tools.symbols(site.long) if "visit" in name]
    whole = tools.run("llvm-cxxfilt-19", symbol).strip()
    assert len(whole) > 1400
    browser.open(site.url, width=360)
    browser.paste(f"{MARKUP}\u202e\n{frame(site.long, symbol)}")
    assert re.fullmatch(r"int visit<Box<.{0,140}", browser.find(".function").text)
    assert browser.find(".context").text == MARKUP + r"\u202e"
    browser.find("button", "whole name").click()
    assert browser.find(".function").text.replace(" ", "") == whole.replace(" ", "")
    browser.find(".place", "l.cc:4").click()
    assert MARKUP in browser.find(".source").text
    assert not browser.overflows()
    browser.find(".module a").click()
    browser.find("h1", MARKUP)
    assert browser.all("main img") == []


def test_a_dropped_profile(browser, host):
    with serving(host.store, "--workers=1") as server:
        browser.open(server.url)
        browser.drop(host.directory / "first")
        browser.find(".error", "first is an ELF file")
        browser.drop(host.recording)
        browser.driver.switch_to.frame(browser.find("iframe"))
        browser.find("#frames text", "in_parent")
        # Only the script shows the search box, and only the style hides the reset button.
        assert not browser.all("#reset")[0].is_displayed()
        browser.find("#search").send_keys("in_parent")
        browser.find("#matched", "Matched: ")
        browser.press(Keys.SHIFT, Keys.TAB)
        browser.press(Keys.ARROW_UP, Keys.ENTER)
        browser.find("#details", "first (")
        browser.find("#reset")
        browser.driver.switch_to.default_content()


def test_finding_a_build_and_what_it_lacks(browser, site):
    browser.open(f"{site.url}/#/builds")
    browser.find("#query")
    browser.press("shop_1")
    link = browser.find("td a", "till")
    assert browser.driver.current_url.endswith("#/builds?q=shop_1")
    link.click()
    assert tools.build_id(site.stripped) in browser.find("h1 + p code").text
    assert browser.texts(".lacking h3") == ["DWARF", "Symbols", "Sources"]
    assert "shop_1.2_amd64.deb" in browser.find(".origin").text
    assert browser.texts("a.button") == ["executable"]


def test_the_address_box_is_in_the_url(browser, site):
    browser.open(f"{site.url}/#/build/{tools.build_id(site.old)}")
    address = tools.address_of(site.old, "leaf")
    browser.find("#addresses").send_keys(f"{address:x}, main+0 ffffffffffffffff\n")
    browser.find(".entry")
    browser.open(browser.driver.current_url)
    assert browser.texts(".function") == ["twice", "leaf", "main"]
    assert "Outside code" in browser.find(".unresolved").text


def test_the_address_box_takes_printed_names(browser, site):
    [symbol] = [name for name in tools.symbols(site.long) if "visit" in name]
    whole = tools.run("llvm-cxxfilt-19", symbol).strip()
    items = [f"{whole}+4", "main+10", "visit", "A::operator+(int, int) const", "add"]
    query = urlencode({"address": " ".join(items)})
    browser.open(f"{site.url}/#/build/{tools.build_id(site.long)}?{query}")
    browser.find(".entry")
    assert browser.texts(".ordinal") == items
    assert [name[:9] for name in browser.texts(".function")] == ["int visit", "main", "int visit"]


def test_a_go_build_keeps_its_own_id(browser, tmp_path):
    go_id = "/".join(letter * 20 for letter in "aB_-")
    (tmp_path / "main.go").write_text("package main\nfunc main() {}\n")
    tools.run("go", "build", f"-ldflags=-buildid={go_id}", "main.go", cwd=tmp_path)
    with serving(tmp_path / "data", tmp_path / "main", "--workers=1") as server:
        assert server.get(f"/buildid/{go_id.encode().hex()}").status == 200
        browser.open(f"{server.url}/#/builds?q={go_id.encode().hex()}")
        browser.find("td a", "main").click()
        assert browser.find("h1 + p code", go_id)


def test_status_and_the_reference(browser, site):
    site.server.get(f"/buildid/{'cd' * 20}/debuginfo")
    browser.open(f"{site.url}/#/status")
    assert browser.find(".command pre").text == f"export DEBUGINFOD_URLS={site.url}"
    assert browser.find(".figure").text == "4"
    browser.find("tr", "cut short")
    browser.find("tr", "cd" * 20)
    browser.find("nav a", "API").click()
    browser.find("summary", "POST/symbolize").click()
    browser.find("details[open] a", "Request").click()
    browser.find("details[open] td", "source_lines")


@pytest.mark.parametrize("view", ["", "builds?q=prog", "build/{}", "status", "api/Module", "%"])
def test_narrow_and_dark(browser, site, view):
    url = f"{site.url}/ui#/{view.format(tools.build_id(site.old))}"
    browser.open(url, width=360, scheme="dark")
    browser.find("main :is(table, textarea, .error)")
    assert not browser.overflows()
    background = browser.find("body").value_of_css_property("background-color")
    assert max(map(int, re.findall(r"\d+", background)[:3])) < 64


def test_an_empty_private_server_then_a_download(browser, site, tmp_path):
    # Many frames of zstd, which a browser has to decode as one stream.
    content = site.old.read_bytes() + random.Random(0).randbytes(1 << 20)
    build_id = tools.build_id(site.old)
    with guarded_server(tmp_path / "data", require_read_token="true") as server:
        browser.open(f"{server.url}/#/status")
        browser.find("input[type=password]")
        browser.press("sym_wrong\n")
        browser.find(".error", "unknown, or was revoked")
        browser.press(server.tokens["read"], "\n")
        browser.find("h2", "holds no builds yet")
        put(server, "app", content)
        browser.driver.get(f"{server.url}/#/build/{build_id}")
        browser.find("a.button", "debuginfo").click()
        assert browser.downloaded("app.debug") == content
        browser.find("#forget-token").click()
        browser.find("input[type=password]")
    with serving(tmp_path / "data", "--workers=1") as server:
        browser.open(f"{server.url}/#/build/{build_id}")
        browser.find("a.button", "debuginfo").click()
        assert browser.downloaded("app.debug") == content
    browser.find("#addresses").send_keys("1\n")
    browser.find(".error", "could not be reached")
