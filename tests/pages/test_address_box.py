"""Addresses and symbols, typed into a build's page or given in its link."""

from types import SimpleNamespace

import pytest

from symserver.wire.typed_symbols import parse_symbol, split_items, symbol_in_query
from tests.support import tools
from tests.support.product import index, serving
from tests.symbolize.test_typed_names import NAMES

SOURCE = """volatile int sink;
extern "C" int add(int x) { return x + sink; }
extern "C" int compute(int x) {
  sink = x;
  sink = x * 3;
  sink = x * 5;
  return sink;
}
namespace geo { int area(int x) {
  sink = x;
  sink = x * 7;
  return x * sink;
} }
int main() { return add(compute(geo::area(2))); }
"""
ODD = [
    "main + 4",
    "f+0X1F/0x30",
    "f+",
    "+4",
    "12g",
    "#0",
    "-x",
    "f(",
    "a<b",
    "f+99999999999999999999",
]
TYPED = [name + offset for name in NAMES for offset in ("", "+10", "+0x10")]


@pytest.fixture(scope="module")
def geo(tmp_path_factory):
    program = tools.build_program(tmp_path_factory.mktemp("geo"), "g++ -g", {"geo.cc": SOURCE})
    index(data := tmp_path_factory.mktemp("data"), program)

    def line(symbol, offset=0):
        address = hex(tools.address_of(program, symbol) + offset)
        return tools.run("addr2line", "-se", program, address).split()[0]

    with serving(data, "--workers=1") as server:
        page = f"{server.url}/#/build/{tools.build_id(program)}"
        yield SimpleNamespace(program=program, page=page, line=line)


def lines(browser):
    return [":".join(place.split(":")[:2]) for place in browser.texts(".entry .file")]


def test_each_entry_is_answered_by_itself(browser, geo):
    bad = ["12g", "oops(", "main+0x1" + "0" * 16, "1" * 17, "nope+4"]
    items = [*bad, "geo::area(int)+0x10", "main+4", "add", "0xadd", "bad"]
    expected = [geo.line("_ZN3geo4areaEi", 16), geo.line("main", 4), geo.line("add")]
    browser.open(geo.page)
    browser.find("#addresses").send_keys(" ".join(items), "\n")
    for _ in ("as typed", "from the link that the page wrote"):
        assert browser.texts(".ordinal") == items
        assert lines(browser) == expected
        assert browser.texts(".unresolved .ordinal") == [*bad, "0xadd", "bad"]
        assert browser.texts(".reading") == [
            "Read as the symbol add. For the address, write 0xadd.",
            "Read as the address 0xbad, since no symbol has this name.",
        ]
        browser.open(browser.driver.current_url)


def test_a_plus_in_a_link(browser, geo):
    main, add = (tools.address_of(geo.program, name) for name in ("main", "add"))
    assert geo.line("compute", 0x15) != geo.line("compute")
    links = {
        "compute+0x15": [geo.line("compute", 0x15)],
        "compute+0x15&kind=virtual": [geo.line("compute", 0x15)],
        f"add+4+{main:x}": [geo.line("add", 4), geo.line("main")],
        # The first release wrote lists in these ways.
        f"{main:x}+{add:#x}": [geo.line("main"), geo.line("add")],
        f"a10+{add:#x}": [geo.line("add")],
        f"main+{add:#x}+compute%2B0x15&kind=virtual": [
            *(geo.line("main"), geo.line("add"), geo.line("compute", 0x15))
        ],
    }
    for query, expected in links.items():
        browser.open(f"{geo.page}?address={query}")
        assert lines(browser) == expected, query


def call(browser, function, inputs):
    script = """const [name, inputs] = arguments;
    return import(new URL("ui/addresses.js", location)).then((all) => inputs.map(all[name]))"""
    return browser.driver.execute_script(script, function, inputs)


def test_the_page_reads_by_the_servers_rules(browser, geo):
    browser.open(geo.page)
    items = TYPED + ODD
    lists = [" ".join(items), ", ".join(items), "f( main g(int, int)", "a<b c;d"]
    assert call(browser, "splitItems", lists) == list(map(split_items, lists))
    assert call(browser, "parseItem", items) == [
        each and {"symbol": each.symbol, "offset": hex(each.offset or 0)}
        for each in map(parse_symbol, items)
    ]
    queries = [text.replace("+", " ") for text in TYPED]
    for query, parts in zip(queries, call(browser, "splitLink", queries), strict=True):
        assert all("name" in part for part in parts[1:])
        assert parse_symbol("+".join(part["item"] for part in parts)) == symbol_in_query(query)
