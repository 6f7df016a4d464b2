"""The Resolve view, on real crashes of five releases of one program."""

import json
import re
import subprocess
from types import SimpleNamespace

import pytest
from selenium.webdriver.support.select import Select

from tests.support import archives, tools
from tests.support.product import index, serving

# Releases with the same SHIFT have the same code, and differ only in the name of one function.
SHOP = r"""#include <execinfo.h>
#include <stdio.h>
volatile int sink;
void refund(void) { __asm__(".fill " SHIFT ",1,0x90"); }
void report(void) { void *b[20]; backtrace_symbols_fd(b, backtrace(b, 20), 1); }
void SAVE(void) { sink *= 5; report(); }
void order(void) { sink += 7; SAVE(); }
int main(void) {
  order();
  FILE *maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) > 0;) putc(c, stderr);
  return 0; }
"""
MONTHS = ["jan", "feb", "mar", "apr", "may"]
SHIFTS = dict.fromkeys(MONTHS, 1) | {"packaged": 1, "loose": 302, "unstored": 603, "stripped": 904}
MARK = b"[build_guessed]"


def crash_of(program, path):
    """The program's own frames and its maps, as if it had run at `path`."""
    done = subprocess.run([program], capture_output=True, text=True, check=True)
    own = [line for line in done.stdout.splitlines(keepends=True) if str(program) in line]
    return [text.replace(str(program), path) for text in ("".join(own), done.stderr)]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    source = {"tree/s.c": SHOP.replace("\n", "\r\n")}
    root = tools.write_files(tmp_path_factory.mktemp("shop"), source)
    script = ["mkdir -p built tree/loose"]
    for name, shift in SHIFTS.items():
        flags = f"""-DSHIFT='"{shift}"' -DSAVE=save_{name}"""
        script.append(f"gcc -g -Wl,--build-id {flags} $PWD/tree/s.c -o built/{name}")
    for number, month in enumerate(MONTHS, 1):
        script.append(f"install -D built/{month} tree/{month}/cart")
        script.append(f"touch -d 2024-0{number}-15T12:00Z tree/{month}/cart")
    script += ["cp built/loose tree/loose/shop", "strip built/stripped -o tree/lean"]
    tools.shell("\n".join(script), root)
    packaged = {"usr/bin/shop": (root / "built/packaged").read_bytes()}
    archives.make_deb(root / "tree/shop.deb", packaged, "gz", Package="shop", Version="1.0")
    index(root / "data", root / "tree")
    paths = {"jan": "/srv/cart", "stripped": "/srv/lean"}
    runs = {
        name: crash_of(root / "built" / name, paths.get(name, "/usr/bin/shop"))
        for name in ("jan", "packaged", "loose", "unstored", "stripped")
    }
    with serving(root / "data", "--workers=1") as server:
        yield SimpleNamespace(
            server=server,
            url=server.url,
            ids={name: tools.build_id(root / "built" / name) for name in SHIFTS},
            traces={name: trace for name, (trace, _) in runs.items()},
            maps=runs["loose"][1],
        )


@pytest.fixture
def page(browser, shop):
    browser.open(shop.url)
    browser.find("#text")
    return browser


def stack(release):
    return ["report", f"save_{release}", "order", "main", "_start"]


def functions(page, release):
    page.find(".function", f"save_{release}")
    return page.texts(".function")


def saved(page, name="resolved.txt"):
    page.find("button", "Save").click()
    return page.downloaded(name)


def pick(page, build_id, row=0):
    outcome = page.all(".outcome")[row]
    if (change := outcome.find_element("css selector", "button.link")).is_displayed():
        change.click()
    Select(outcome.find_element("css selector", "select")).select_by_value(build_id)


def addresses(trace):
    return re.findall(r"\[(0x\w+)\]", trace)


def bare(trace):
    frames = (f"  {n}: {at} - <unknown>\n" for n, at in enumerate(addresses(trace)))
    return "stack backtrace:\n" + "".join(frames)


def perf_text(shop):
    offsets = re.findall(r"\(\+0x(\w+)\)", shop.traces["jan"])
    chain = "".join(f"\t{offset:>16} [unknown] (/srv/cart)\n" for offset in offsets)
    return f"cart 7 1.000000: 1 cycles:u: \n{chain}\n"


def stating(trace, build_id):
    offsets = (int(offset, 16) - 1 for offset in re.findall(r"\(\+(0x\w+)\)", trace))
    return "".join(
        f"    #{n} 0x1  (/srv/app+{offset:#x}) (BuildId: {build_id})\n"
        for n, offset in enumerate(offsets)
    )


def test_a_loose_release_beside_a_packaged_one_and_a_wrong_choice(page, shop):
    page.paste(shop.traces["loose"])
    assert functions(page, "loose") == stack("loose")
    assert page.find("h2").text == "5 of 5 frames resolved"
    assert page.texts(".outcome .tag") == ["proven"]
    page.find(".outcome", "5 of 5 addresses could be shown to fit it")
    page.find("summary", "ruled out").click()
    page.find(".outcome li", "shop 1.0")
    assert MARK not in saved(page)
    pick(page, shop.ids["packaged"])
    page.find(".outcome", "The input contradicts this choice")
    guessed = int(re.fullmatch(r"0 of 5 frames resolved, (\d) guessed", page.find("h2").text)[1])
    assert page.texts(".entry .tag") == ["guess"] * guessed
    assert saved(page).count(MARK) == guessed
    pick(page, "")
    page.find("h2", "5 of 5 frames resolved")


def test_releases_are_listed_newest_first_and_a_choice_stays_with_its_trace(page, shop):
    page.paste(shop.traces["jan"])
    page.find("h2", "0 of 5 frames resolved, 4 guessed")
    dates = re.findall(r"\d{4}-\d\d-\d\d", " ".join(page.texts("optgroup option")))
    assert dates == [f"2024-0{month}-15" for month in (5, 4, 3, 2, 1)]
    assert "--module" not in page.find("main").text
    pick(page, shop.ids["feb"])
    assert functions(page, "feb") == stack("feb")
    assert page.driver.switch_to.active_element.tag_name == "select"
    page.find("button", "Resolve").click()
    assert functions(page, "feb") == stack("feb")
    page.paste(re.sub(r"\[0x.", "[0x4", shop.traces["jan"]))
    page.find(".outcome .tag", "several fit")


def test_a_choice_is_kept_by_the_flame_graph(page, shop):
    page.paste(perf_text(shop))
    page.find(".outcome .tag", "several fit")
    pick(page, shop.ids["mar"])
    page.find(".function", "save_mar")
    page.find("button", "Flame graph").click()
    page.driver.switch_to.frame(page.find("iframe"))
    page.find("#frames text", "save_mar")
    page.driver.switch_to.default_content()
    page.find("button", "Resolve").click()
    page.find(".function", "save_mar")


def test_a_typed_version_or_id_and_a_mistaken_one(page, shop):
    page.paste(
        shop.traces["packaged"].replace("/shop", "/renamed") + "\n" + shop.traces["unstored"]
    )
    page.find(".outcome", "The release that ran is not stored")
    assert page.texts(".outcome .tag") == ["unknown", "none fits"]
    page.find(".chooser input").send_keys("no-such\n")
    page.find(".refusal", "'no-such' is no build-id")
    page.find(".chooser input").clear()
    page.find(".chooser input").send_keys(shop.ids["packaged"], "\n")
    assert functions(page, "packaged") == stack("packaged")
    page.all(".chooser input")[1].send_keys("1.0\n")
    page.find(".outcome.unsettled", "contradicts")
    assert "shop 1.0" in page.texts(".outcome > .row > span:not(.tag)")[1]


def test_a_stated_build_can_be_changed_but_is_then_a_guess(page, shop):
    page.paste(stating(shop.traces["jan"], shop.ids["jan"]))
    page.find(".outcome .tag", "stated")
    page.find("button", "Change").click()
    page.press(shop.ids["may"], "\n")
    assert functions(page, "may") == stack("may")
    page.find(".outcome", f"it states build {shop.ids['jan']}")
    assert page.find("h2").text == "0 of 5 frames resolved, 5 guessed"


def test_each_report_has_its_own_build_and_its_own_choice(page, shop):
    page.paste("\n".join(shop.traces[name] for name in ("loose", "packaged", "loose")))
    assert functions(page, "loose") == stack("loose") + stack("packaged") + stack("loose")
    first, second = page.texts(".outcome")
    assert "In 2 reports, at lines 1, 13." in first and "In the report at line 7." in second
    pick(page, shop.ids["packaged"], row=1)
    page.find(".outcome .tag", "your choice")
    assert page.texts(".outcome .tag") == ["proven", "your choice"]
    assert functions(page, "loose") == stack("loose") + stack("packaged") + stack("loose")


def test_many_crashes_are_grouped(page, shop):
    page.paste("\n".join(shop.traces[name] for name in ["packaged"] + ["loose"] * 5))
    page.find("h2", "6 crashes in 2 groups, 30 of 30 frames resolved")
    assert page.texts(".crash h3") == [
        "5 crashes, first at line 7, last at line 31",
        "1 crash, at line 1",
    ]
    assert page.texts(".function") == stack("loose") + stack("packaged")
    page.find(".place", "s.c:9").click()
    assert page.find(".source").text.endswith("return 0; }")  # its lines end in CRLF
    assert saved(page, "crashes.txt").startswith(b"5 crashes, first at line 7")
    page.find("button", "Whole text").click()
    assert len(page.all(".function")) == 30


def test_maps_are_shown_as_in_use_and_cleared_for_another_trace(page, shop):
    page.paste(bare(shop.traces["loose"]))
    page.find("button", "add the memory maps").click()
    page.driver.execute_script("arguments[0].value = arguments[1]", page.find("#maps"), shop.maps)
    page.find("button", "Resolve").click()
    assert functions(page, "loose") == stack("loose")
    page.find("summary", "in use").click()
    page.find(".notice", "placed with the memory maps")
    page.paste(bare(shop.traces["loose"]).replace("  0: ", "  0:  "))
    page.find("h2", "0 of 5 frames resolved")
    page.find(".notice", "Cleared the memory maps")
    assert "in use" not in page.find("form summary").text
    page.find("button", "Use again").click()
    page.find("h2", "5 of 5 frames resolved")


def test_bare_addresses_with_a_program(page, shop):
    page.paste(bare(shop.traces["loose"]))
    page.find("button", "Name the program").click()
    page.press("till\n")
    page.find(".reason", "no stored file has the name till")
    assert "--program" not in page.find("main").text
    page.find("#program").clear()
    page.find("#program").send_keys("shop\n")
    assert functions(page, "loose") == stack("loose")


@pytest.mark.parametrize("compression", ["gz", "xz", "zst", "bz2"])
def test_a_compressed_log(page, shop, tmp_path, compression):
    (tmp_path / "log").write_bytes(archives.compress(shop.traces["jan"].encode(), compression))
    page.drop(tmp_path / "log")
    page.find(".outcome .tag", "several fit")
    pick(page, shop.ids["apr"])
    assert functions(page, "apr") == stack("apr")


def test_a_log_that_is_cut_short_says_so(page, shop, tmp_path):
    (tmp_path / "cut.gz").write_bytes(archives.compress(shop.traces["loose"].encode(), "gz")[:-4])
    page.drop(tmp_path / "cut.gz")
    assert "only the text before that was read" in page.find(".warning", "cut.gz: ").text
    assert functions(page, "loose") == stack("loose")


def test_a_log_that_is_too_long_for_the_box(page, shop, tmp_path):
    (tmp_path / "big.log").write_text(("served " * 150 + "\n") * 4100 + shop.traces["loose"])
    page.drop(tmp_path / "big.log")
    assert functions(page, "loose") == stack("loose")
    assert "big.log is in use" in page.find("#text").get_attribute("placeholder")
    page.find(".context", "4,092 more lines")


def test_much_of_perfs_text_becomes_a_flame_graph(page, shop, tmp_path):
    (tmp_path / "out").write_bytes(archives.compress(perf_text(shop).encode(), "gz"))
    page.drop(tmp_path / "out")
    page.find("iframe")


def test_a_log_that_the_server_cannot_take(browser, tmp_path):
    (tmp_path / "log.gz").write_bytes(archives.compress(b"served\n" * 200_000, "gz"))
    with serving(tmp_path / "data", env={"SYMSERVER_MAX_REQUEST_SIZE": "1MiB"}) as server:
        browser.open(server.url)
        browser.find("#text")
        browser.drop(tmp_path / "log.gz")
        assert "symserver trace" in browser.find(".error", "log.gz: decompressed, it is").text


def test_a_whole_report_in_one_json_record(page, shop):
    record = json.dumps({"log": shop.traces["unstored"]})
    page.paste(record)
    page.find("h2", "0 of 5 frames resolved")
    assert page.texts(".context") == [record]
    frames = [f"/usr/bin/shop {address}" for address in addresses(record)]
    assert page.texts(".original") == frames


def test_advice_is_given_once(page, shop):
    page.paste(stating(shop.traces["jan"], "ab" * 20) + "\n" + shop.traces["stripped"])
    page.find("h2", "0 of 10 frames resolved")
    assert page.texts(".command pre") == [f"symserver upload --server {shop.url} PATH"]
    shown = page.find("main").text
    assert shown.count("No file with this build-id is stored") == 1
    assert shown.count("If the build is stripped, index its debug file") == 1
    assert "padding" not in shown


def test_colour_codes_are_not_copied(page, shop):
    page.paste("\x1b[1;31mcrashed\x1b(B\x1b[m\n" + shop.traces["loose"].replace("\n", "\x1b[0m\n"))
    assert page.find(".context").text == "crashed"
    page.driver.execute_script("navigator.clipboard.writeText = async (t) => (window.copied = t)")
    page.find("button", "Copy as text").click()
    copied = page.driver.execute_script("return window.copied")
    assert "save_loose" in copied and "\x1b" not in copied
    assert saved(page).decode() == copied


def test_old_frames_do_not_pass_for_new_ones(page, shop):
    page.paste(shop.traces["loose"])
    page.find(".function")
    page.find("#text").send_keys("x")
    page.find(".warning", "The input has changed")
    page.find("button", "Clear").click()
    assert page.all(".function, .warning") == []
    assert page.driver.switch_to.active_element.get_attribute("value") == ""
    page.paste(shop.traces["jan"])
    page.find(".function")
    # From here on no request is sent, as if the server took very long.
    page.driver.execute_script("XMLHttpRequest.prototype.send = () => {}")
    pick(page, shop.ids["feb"])
    page.find(".working", "Resolving")
    assert page.all(".function") == []


def test_the_builds_fit_a_narrow_window(browser, shop):
    browser.open(shop.url, width=360, scheme="dark")
    browser.paste("\n".join(shop.traces.values()))
    browser.find(".chooser select")
    assert not browser.overflows()


def test_the_route_counts_all_frames_and_names_a_choice_that_it_did_not_use(shop):
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    choice = {"module": "/srv/cart", "build": shop.ids["feb"], "reports": [1, 99]}
    text = shop.traces["jan"] + "at 0x55d0c1a4e1a3\n" + shop.traces["jan"]
    answer = shop.server.post("/trace?max_lines=2", {"text": text, "choices": [choice]}, headers)
    trace = answer.json()
    assert len(trace["lines"]) == 2
    counts = {"frames": 10, "resolved": 5, "guessed": 4, "reports": 2, "unread_lines": 1}
    assert trace["counts"] == counts
    [module] = trace["modules"]
    outcomes = [(each["status"], each["reports"]) for each in module["outcomes"]]
    assert outcomes == [("named", [1]), ("ambiguous", [7])]
    assert "/srv/cart: no report that begins at line 99" in "\n".join(trace["summary"])
