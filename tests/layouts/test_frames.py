"""Locations and call sites, and the ways by which layouts reach a client."""

import http.server
import re
import threading

import pytest

from indexer.dwarf.variables.layouts import ExpressionStep
from symserver.client.chain import ChainedSymbolizer
from symserver.client.remote import RemoteSymbolizer
from symserver.local_files.fallback import LocalFallback
from symserver.settings import Settings
from symserver.wire.crashes.layouts import MOST_ITEMS, LayoutQuery, LayoutRequest
from symserver.wire.errors import RequestError
from tests.probes.test_store import _FirstRelease
from tests.support.tools import address_of, build_id, build_program, run, symbols

CALLS = {
    "a.c": """#define APART __attribute__((noinline))
    extern volatile int sink; int pong(int), leaf(int), puts(const char *);
    APART int ping(int n) { sink = n; return n ? pong(n - 1) : 0; }
    APART int onward(int n) { return leaf(n + 1); }
    APART int blind(int (*f)(int)) { return f(1); }
    APART int outside(void) { return puts(""); }
    APART int values(int n) {
        static volatile short kept = 1; static __thread volatile int first = 1, second = 2;
        const signed char small = -3;
        return kept + first + second + small + n; }
    int main(void) { sink = leaf(77); sink = ping(sink); return 0; }""",
    "b.c": """volatile int sink; int ping(int);
    int pong(int n) { return ping(n); }
    int leaf(int n) { return sink + n; }""",
}


@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4 -gsplit-dwarf", "clang-19 -g -gsplit-dwarf"])
def test_calls_and_locations(layouts_of, tmp_path, compiler):
    program = build_program(tmp_path, f"{compiler} -O2", CALLS)
    names = ("main", "values", "ping", "onward", "blind", "outside")
    found = {name: layouts_of(program, name) for name in names}
    functions = {name: each.addresses[0].function for name, each in found.items()}
    assert [name for name in names if functions[name].may_reenter] == ["ping", "blind", "outside"]
    assert (functions["ping"].entry, functions["ping"].names) == (found["ping"].start, ("ping",))

    code = run("objdump", "--disassemble=main", "--no-show-raw-insn", program)
    after_leaf = int(re.search(r"<leaf>\n *(\w+):", code)[1], 16)
    site = found["main"].addresses[after_leaf - 1 - found["main"].start].call_site
    assert (site.target_name, site.target_address) == ("leaf", address_of(program, "leaf"))
    [argument] = site.parameters
    assert argument.location == (ExpressionStep("reg", (5,)),)  # rdi
    assert argument.value == (ExpressionStep("const", (77,)),)
    assert sum(at.call_site is not None for at in found["main"].addresses) == 2

    table = run("readelf", "-sW", program)
    for name in ("kept", "first", "second"):
        value = int(re.search(rf": (\w+) .* (values\.)?{name}(\.\d+)?\n", table)[1], 16)
        step = found["values"].variables[name].location[0]
        assert step == ExpressionStep("addr" if name == "kept" else "const", (value,))
    small = found["values"].variables["small"].location
    assert small == (ExpressionStep("implicit_value", block=b"\xfd"),)


def test_expressions_stand_without_the_dwarf(layouts_of, tmp_path):
    source = """volatile int sink;
    static inline void peek(int *p) { sink = *p; sink = 0; }
    static __attribute__((noinline)) int callee(int used, int unused) { return sink = used; }
    int look(int a, int b) {
        int held = 41; peek(&held);
        double real = a; int chosen = a < b ? a : b; sink = 1;
        return callee(a, 55) + callee(b, 55 + a); }
    int main(void) { return 0; }"""
    program = build_program(tmp_path, "gcc -O2 -g -fno-ipa-cp", {"t.c": source})
    [clone] = (name for name in symbols(program) if name.startswith("callee"))
    look, callee = layouts_of(program, "look"), layouts_of(program, clone)

    def steps(found, name):
        frames = (frame for at in found.addresses for frame in at.frames)
        return next(
            v.location for f in frames for v in f.variables if v.name == name and v.location
        )

    [pointer] = steps(look, "p")
    assert (pointer.name, pointer.numbers) == ("implicit_pointer", (0,))
    assert pointer.inner == steps(look, "held")
    converted = [(s.size, s.encoding) for s in steps(look, "real") if s.name == "convert"]
    assert converted == [(4, "signed"), (8, "float")]
    chosen = steps(look, "chosen")
    [branch] = (at for at, step in enumerate(chosen) if step.name == "bra")
    assert [step.name for step in chosen[branch + 1 : chosen[branch].numbers[0]]] == ["swap"]
    [key] = steps(callee, "unused")[0].numbers
    first = next(at.call_site for at in look.addresses if at.call_site)
    assert [each.value[0].numbers for each in first.parameters if each.key == key] == [(55,)]


@pytest.fixture(scope="module")
def pointing(bench, tmp_path_factory):
    source = "struct far { long a, b; } g; int main(void) { struct far *p = &g; return p->a; }"
    program = build_program(tmp_path_factory.mktemp("pointing"), "gcc -g", {"t.c": source})
    bench.add(program)
    return program, LayoutQuery(build_id(program), [address_of(program, "main") + 4])


def ask(provider, *queries):
    return provider.frame_layouts(LayoutRequest(queries))


def test_a_pointers_target_is_asked_for_by_id_within_one_revision(client, pointing):
    _, query = pointing
    [first] = ask(client, query)
    [pointer] = first.types.values()
    wanted = [pointer.target, "nonsense", "0.ffffffffffffffff", "0.1u9", "0.1t1", "0.1s"]
    later, stale = ask(
        client, *(LayoutQuery(query.build_id, [], wanted, each) for each in (first.revision, "x"))
    )
    assert [later.types[key].kind for key in wanted] == ["struct", *["unknown"] * 5]
    assert later.types[pointer.target].size == 16
    assert (stale.reason, stale.types) == ("other_revision", {})


def test_what_is_not_known_has_a_reason(client, pointing):
    _, query = pointing
    absent, nowhere = ask(client, LayoutQuery("abcd", [1, 2]), LayoutQuery(query.build_id, [0]))
    assert [at.frames[0].reason for at in absent.addresses] == ["unknown_build"] * 2
    assert nowhere.addresses[0].frames[0].reason == "no_variable_info"
    for field, bad in {
        "build_id": LayoutQuery("?"),
        "addresses": LayoutQuery("abcd", [-1]),
        "revision": LayoutQuery("abcd", types=["1.1"]),
    }.items():
        with pytest.raises(RequestError, match=field):
            ask(client, bad)


def test_a_long_request_is_split(client, pointing):
    _, query = pointing
    [one] = ask(client, query)
    [many] = ask(client, LayoutQuery(query.build_id, [0] * MOST_ITEMS + list(query.addresses)))
    assert (len(many.addresses), many.addresses[-1:]) == (MOST_ITEMS + 1, one.addresses)
    assert many.types == one.types


@pytest.fixture
def older_url():
    with http.server.HTTPServer(("127.0.0.1", 0), _FirstRelease) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_after_an_older_server_the_next_one_or_a_local_file_answers(client, pointing, older_url):
    program, query = pointing
    [expected] = ask(client, query)
    older = RemoteSymbolizer(older_url, 60)
    assert ask(older, query)[0].reason == "old_server"
    assert ask(ChainedSymbolizer([older, client]), query) == [expected]
    with LocalFallback(older, Settings(), {}) as local:
        assert ask(local, query)[0].reason == "old_server"
        local.note_path(query.build_id, str(program))
        [found] = ask(local, query)
    assert (found.addresses, found.types) == (expected.addresses, expected.types)
