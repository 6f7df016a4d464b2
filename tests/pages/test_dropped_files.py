"""Cores, minidumps and profiles, dropped on the page."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from tests.minidumps.made_minidumps import MadeMinidump, elf_record
from tests.pages.conftest import MARKUP
from tests.profiles.support import made_pprof
from tests.support import archives, tools
from tests.support.product import index, serving, wait_until
from tests.unwind.support import native_core, read_core

# The two releases have the same code, and differ only in the name that replaces SAVE.
TILL = f"""#include <pthread.h>
#include <unistd.h>
struct order {{ int id; struct {{ const char *note; int prices[3]; }} cart; }};
pthread_barrier_t started;
void *idle(void *unused) {{ pthread_barrier_wait(&started); for (;;) pause(); }}
void SAVE(struct order order, int *place) {{ *place = order.id; }}
int recurse(int depth) {{ return depth ? recurse(depth - 1) + 1 : *(volatile int *)8; }}
int main(int count, char **words) {{
  struct order order = {{42, {{"{MARKUP}", {{9, 20, 31}}}}}};
  const char *stray = (char *)16;
  pthread_t thread;
  pthread_barrier_init(&started, 0, 2);
  pthread_create(&thread, 0, idle, 0);
  pthread_barrier_wait(&started);
  if (words[1][0] == 'r') recurse(30);
  SAVE(order, (int *)0x1234);
}}
"""
OUR_FLAGS = re.compile(r"--(base-)?(module|event|weight|kallsyms|perf-map|jitdump)")


@pytest.fixture(scope="module")
def till(tmp_path_factory):
    root = tmp_path_factory.mktemp("till")
    old, new = (
        tools.build_program(root / "tree" / name, f"gcc -g -DSAVE=save_{name}", {"t.c": TILL})
        for name in ("old", "new")
    )
    index(root / "data", root / "tree", tools.libc_files()[0])
    core = native_core(old, "save").rename(root / "core.1")
    with serving(root / "data", "--workers=1") as server:
        yield SimpleNamespace(server=server, root=root, old=old, new=new, core=core)


@pytest.fixture
def page(browser, till):
    browser.open(till.server.url)
    browser.find("#text")
    return browser


def written(directory, name, content):
    return tools.write_files(directory, {name: content}) / name


def send(page, *dumps):
    page.drop(*dumps)
    page.find("button", "Send and unwind").click()


def pick(page, label, value):
    Select(page.find(f"select[aria-label='{label}']")).select_by_value(value)


def unfold(page, text):
    page.find("summary", text).click()


def test_a_compressed_core_with_its_values(page, till, tmp_path):
    content = till.core.read_bytes()
    page.drop(written(tmp_path, "core.zst", archives.compress(content, "zst")))
    page.find(".notice", "holds the memory of its process")
    requests = "return performance.getEntriesByType('resource').map((each) => each.name).join()"
    assert "/backtrace?" not in page.driver.execute_script(requests)
    page.press("\n")
    page.find("h2", "SIGSEGV at address 0x1234")
    assert "/backtrace?" in page.driver.execute_script(requests)
    assert page.find(".warning").text.endswith("may lack their debug files: libc.so.6")
    crashed, other = page.texts(".thread > summary")
    assert "received SIGSEGV" in crashed and "received" not in other
    assert page.texts(".function")[:2] == ["save_old", "main"]
    assert "place = 0x1234 int * argument" in page.texts("div.value")
    for text in ("order = {id = 42, cart = {…}}", "cart = {note", "prices = {9, 20, 31}"):
        page.find("details.value > summary", text).click()
    page.find("div.value", "[2] = 31")
    page.find("div.value", f'"{MARKUP}"')
    assert page.all("main img") == []
    unfold(page, "3 locals")
    assert "not in the core" in page.find("div.value", "stray = 0x10").text
    page.find(".place", "t.c:6").click()
    page.find(".source mark", "*place = order.id")
    page.all(".thread > summary")[1].click()
    page.find(".function", "idle")
    assert "stated" in page.find(".outcome", str(till.old)).text
    assert "Change" not in page.find(".identification").text
    page.find("button", "Save").click()
    text = till.server.request("POST", "/backtrace?variables=true", content).body
    assert page.downloaded("core.zst.txt") == text


def minidump_of(till, record):
    """The thread that crashed, with the program as its only module."""
    core, dump = read_core(till.core), MadeMinidump("x86_64")
    registers = core.threads[0].registers
    stack = core.memory.saved_from(registers["rsp"], 4096)
    own = [each for each in core.files if Path(each.path) == till.old]
    dump.thread(7, registers)
    dump.exception(7, registers, address=0x1234)
    dump.memory(registers["rsp"], stack.read(0, stack.size))
    dump.module(own[0].start, own[-1].end - own[0].start, "/srv/prog", record)
    return dump.content()


def test_a_minidump_whose_build_is_picked_or_missing(browser, till, tmp_path):
    page = browser
    page.open(till.server.url, width=360, scheme="dark")
    send(page, written(tmp_path, "a.gz", archives.compress(minidump_of(till, b""), "gz")))
    page.find(".outcome", "several fit")
    assert not OUR_FLAGS.search(page.find("main").text)
    page.find(".chooser input").send_keys("no-such-version\n")
    page.find(".refusal", "is no build-id")
    pick(page, "Build of /srv/prog", tools.build_id(till.new))
    page.find(".function", "save_new")
    page.find(".stopped", "The stack ends early")
    assert not page.overflows()
    send(page, written(tmp_path, "b.dmp", minidump_of(till, elf_record("ab" * 20))))
    assert "abababababab" in page.find(".outcome", "Not available").text


def test_several_dumps_are_grouped(page, till, tmp_path):
    deep = native_core(till.old, "recurse").rename(tmp_path / "core.deep")
    again = native_core(till.old, "again").rename(tmp_path / "core.2")
    cut = written(tmp_path, "core.cut", till.core.read_bytes()[:40])
    send(page, deep, till.core, cut, till.old, again)
    page.find("h2", "3 crashes in 2 groups")
    assert page.texts(".signature") == ["save_old ← main", "recurse ← main"]
    assert page.texts(".file-names") == ["core.1, core.2", "core.deep"]
    assert [text.split()[0] for text in page.texts(".error p")] == ["core.cut:", "prog"]
    page.find("button", "Save").click()
    assert page.downloaded("crashes.txt").startswith(b"2 crashes: core.1, core.2\n    Process ")
    unfold(page, "core.deep")
    unfold(page, "The same call 27 more times")
    assert page.find(".repeats .entry", "depth = 30").text.startswith("#30")
    assert page.find(".entry", "main").text.startswith("#31")


def test_a_compressed_log_whose_name_does_not_say_so(page, till, tmp_path):
    log = f"#0 0x1  (/srv/prog+{tools.address_of(till.old, 'idle'):#x})\n"
    page.drop(written(tmp_path, "night.xz", archives.compress(log.encode(), "xz")))
    page.find("button", "Read it as a log").click()
    page.find(".function", "idle")


def perf_text(till, base=0, events=(("cycles", "save_old"), ("page-faults", "idle"))):
    """Each event has a sample in its function, and one in a JIT's code and in the kernel."""
    return "".join(
        f"prog 1 1.0: {period} {event}:\n\t{address:16x} [unknown] ({module})\n\n"
        for event, function in events
        for period, address, module in (
            (6, base + tools.address_of(till.old, function) + 4, "/srv/prog"),
            (1, 0x7F00, "/tmp/perf-1.map"),
            (1, 0xFFFFFFFF81000000, "[kernel.kallsyms]"),
        )
    )


def in_graph(page, selector="#frames title"):
    """Gives the text of each such element of the graph. Its iframe is new after every choice."""
    page.driver.switch_to.frame(page.find("iframe"))
    page.find("#search")
    texts = [each.get_attribute("textContent") for each in page.all(selector)]
    page.driver.switch_to.default_content()
    return " ".join(texts)


def test_pickers_for_the_build_and_the_event_keep_their_choices(page, till, tmp_path):
    page.drop(written(tmp_path, "perf.txt", perf_text(till)))
    page.find("button", "Flame graph").click()
    assert "save_" not in in_graph(page)
    page.find(".outcome", "several fit")
    assert not OUR_FLAGS.search(page.find("main").get_attribute("textContent"))
    pick(page, "Build of /srv/prog", tools.build_id(till.new))
    assert "save_new (6 cycles, 75.00%)" in in_graph(page)
    pick(page, "Count", "samples")
    assert "save_new (1 samples, 33.33%)" in in_graph(page)
    pick(page, "Event", "page-faults")
    assert "idle (1 samples" in in_graph(page)
    pick(page, "Event", "cycles")
    assert "save_new (1 samples" in in_graph(page)


def test_the_build_and_the_maps_of_a_trace_hold_for_its_graph(page, till):
    route = f"/profile?format=folded&module=prog={tools.build_id(till.old)}"
    assert b"save_old" not in till.server.request("POST", route, perf_text(till, 0x5555000)).body
    page.find("summary", "maps").click()
    page.find("#maps").send_keys("5555000-5557000 r-xp 00000000 fe:00 7 /srv/prog")
    page.paste(perf_text(till, base=0x5555000))
    pick(page, "Build of /srv/prog", tools.build_id(till.old))
    page.find(".function", "save_old")
    page.find("button", "Flame graph").click()
    assert "save_old (6 cycles" in in_graph(page)


def test_two_profiles_are_compared_and_swapped(page, tmp_path):
    after = written(tmp_path, "after", made_pprof({"main;parse": 3, "main;print": 1}))
    before = written(tmp_path, "before", made_pprof({"main;parse": 1, "main;print": 3}))
    os.utime(before, (0, 0))

    def shares_of_parse():
        return re.findall(r"(\d+)\.00%", re.search(r"parse \(.*?\)", in_graph(page))[0])[:2]

    page.drop(after, before)
    page.find("h2", "after compared with before")
    assert shares_of_parse() == ["25", "75"]
    page.find("button", "Swap").click()
    page.find("h2", "before compared with after")
    assert shares_of_parse() == ["75", "25"]
    page.find("button", "Stop comparing").click()
    assert shares_of_parse() == ["25"]
    page.all("#base")[0].send_keys(str(written(tmp_path, "junk", b"\1\2")))
    page.find(".error", "junk: it is not perf.data")
    page.all("#base")[0].send_keys(str(after))
    assert shares_of_parse() == ["75", "25"]


def test_profiles_of_different_events_still_get_their_pickers(page, till, tmp_path):
    base = written(tmp_path, "base", perf_text(till, events=[("page-faults", "main")]))
    os.utime(base, (0, 0))
    page.drop(base, written(tmp_path, "new", perf_text(till)))
    assert "--" not in page.find(".error", "new: it measures cycles").text
    pick(page, "Event of the new profile", "page-faults")
    assert re.search("idle .*main ", in_graph(page))


def test_a_tall_graph_keeps_its_details_in_view_and_takes_drops(page, till, tmp_path):
    page.drop(written(tmp_path, "tall", made_pprof({";".join(f"f{n}" for n in range(200)): 1})))
    bottom = "return arguments[0].getBoundingClientRect().bottom - innerHeight"
    wait_until(lambda: page.driver.execute_script(bottom, page.find("iframe")) < 1, 30)
    page.driver.switch_to.frame(page.find("iframe"))
    wait_until(lambda: page.driver.execute_script("return scrollY"))
    page.driver.execute_script("scrollTo(0, 0)")
    ActionChains(page.driver).move_to_element(page.find("#frames > svg", "f199")).perform()
    details = page.find("#details", "f199 (")
    assert -48 < page.driver.execute_script(bottom, details) <= 0
    page.driver.switch_to.default_content()

    def drop_on_the_graph(path):
        top = "return arguments[0].getBoundingClientRect().top"
        page.drop(path, y=page.driver.execute_script(top, page.find("iframe")) + 90)

    drop_on_the_graph(written(tmp_path, "other", made_pprof({"main;other": 1})))
    page.find("h2", "other")
    assert "other (1" in in_graph(page)
    drop_on_the_graph(till.core)
    page.find("button", "Send and unwind").click()
    page.find(".function", "save_old")


def test_the_details_of_a_profile_are_only_given_on_request(till):
    def ask(query):
        headers = {"Accept": "application/json, */*"}
        return till.server.request("POST", f"/profile?{query}", perf_text(till), headers)

    answer = ask("format=folded&event=page-faults&details=true").json()
    assert answer["output"] == ask("format=folded&event=page-faults").body.decode()
    details = answer["profile"]
    assert (details["event"], details["weight"]) == ("page-faults", "samples")
    assert details["events"] == ["cycles", "page-faults"]
    assert ask("format=pprof&details=true").status == 400
