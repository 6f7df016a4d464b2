"""DWARF that is past a limit costs only its own answers, and they name the setting."""

from urllib.parse import unquote

import pytest

from tests.support.product import index, serving
from tests.support.tools import address_of, build_id, build_program, shell
from tests.symbolize.assembled import END, assemble, chain, nested

CAPS = {"SYMSERVER_MAX_WORKER_MEMORY": "128MiB", "SYMSERVER_DECODE_TIMEOUT": 30}
RAISED = {"SYMSERVER_MAX_INLINE_DEPTH": 1025, "SYMSERVER_MAX_REFERENCE_DEPTH": 65}
VARIABLES = {"variables": True}
# Each has one byte of code, at its place in this list. Chains are at the default, or one past it.
ENTRIES = {
    "calls_at_limit": f"function f, @; {nested('inlined @', 1024)}; {END}",
    "calls_past": f"function f, @; {nested('inlined @', 1025)}; {END}",
    "calls_far_past": f"function f, @; {nested('inlined @', 100_000)}; {END}",
    "name_at_limit": "instance a0, @\n" + chain("a", "link {}", 62, "named far"),
    "name_past": "instance b0, @\n" + chain("b", "link {}", 63, "named far"),
    "name_circle": "instance c0, @\n" + chain("c", "link {}", 5, "link c2"),
    "blocks_at_limit": f"function f, @; {nested('block @', 1024, 'seven d63')}; {END}",
    "blocks_past": f"function f, @; {nested('block @', 1025, 'seven d63')}; {END}",
    "type_at_limit": f"function f, @; seven d0; {END}\n" + chain("d", "pointer {}", 63, "integer"),
    "type_past": f"function f, @; seven e0; {END}\n" + chain("e", "pointer {}", 64, "integer"),
    "size_past": f"function f, @; seven g0; {END}\n" + chain("g", "typedef {}", 64, "integer"),
    "origin_past": f"function f, @; copy h0; {END}\n" + chain("h", "copy {}", 63, "seven d63"),
    "doubling_parameters": f"function f, @; seven i0; {END}\n"
    + chain("i", "signature; parameter {0}; parameter {0}; " + END, 50, "integer"),
    "doubling_vectors": f"function f, @; seven j0; {END}\n"
    + chain("j", "vector {}; length; " + END, 50, "integer"),
}


class Deep:
    def __init__(self, directory):
        entries = [entry.replace("@", str(at)) for at, entry in enumerate(ENTRIES.values())]
        self.path, self.id, self.code = assemble(directory, entries)
        self.data = directory / "store"
        index(self.data, "--prepare", self.path)

    def address(self, name):
        return self.code + list(ENTRIES).index(name)

    def ask(self, server, name, options=None):
        module = server.symbolize(self.id, [self.address(name)], options)
        assert module["status"] == "found", module
        return module["results"][0]


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return Deep(tmp_path_factory.mktemp("deep"))


@pytest.fixture(scope="module")
def server(deep):
    settings = {"SYMSERVER_MAX_VARIABLE_ADDRESSES": 2}
    with serving(deep.data, env=CAPS | settings) as server:
        yield server


def test_chains_at_the_limits_are_whole(deep, server):
    calls = deep.ask(server, "calls_at_limit")
    assert [frame["function"] for frame in calls["frames"]] == ["inlined"] * 1024 + ["f"]
    assert "reasons" not in calls
    assert deep.ask(server, "name_at_limit")["frames"][0]["function"] == "far"
    for name, spelled in (("blocks_at_limit", "int"), ("type_at_limit", "int " + "*" * 63)):
        [frame] = deep.ask(server, name, VARIABLES)["frames"]
        assert [variable["type"] for variable in frame["variables"]] == [spelled]
        assert "variables_reason" not in frame


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("calls_past", "max_inline_depth"),
        ("calls_far_past", "max_inline_depth"),
        ("name_past", "max_reference_depth"),
    ],
)
def test_a_longer_chain_leaves_the_symbol_and_names_the_setting(deep, server, name, setting):
    result = deep.ask(server, name)
    assert result["frames"] == [{"function": "code", "inlined": False}]
    assert result["reasons"] == ["too_large"]
    assert setting in result["hint"]
    [frame] = deep.ask(server, name, VARIABLES)["frames"]
    assert frame["variables_reason"] == "too_large"
    assert setting in frame["variables_hint"]
    compact = server.symbolize(deep.id, [deep.address(name)], {"format": "compact"})
    assert compact["strings"] == ["code"]
    assert "too_large" in str(compact["reasons"])


def test_a_circle_is_damage_since_no_setting_would_help(deep, server):
    assert deep.ask(server, "name_circle")["reasons"] == ["malformed"]


@pytest.mark.parametrize(
    "name", ["blocks_past", "type_past", "size_past", "origin_past", "doubling_parameters"]
)
def test_variables_past_a_limit_name_the_setting(deep, server, name):
    result = deep.ask(server, name, VARIABLES)
    assert "reasons" not in result
    [frame] = result["frames"]
    assert frame["variables_reason"] == "too_large"
    setting = "max_inline_depth" if name == "blocks_past" else "max_reference_depth"
    assert setting in frame["variables_hint"]


def test_vectors_of_vectors_have_no_spelling(deep, server):
    [frame] = deep.ask(server, "doubling_vectors", VARIABLES)["frames"]
    assert [(v["name"], v.get("type")) for v in frame["variables"]] == [("v", None)]


def test_gsym_says_that_it_lacks_the_refused_chains(deep, server):
    answer = server.get(f"/buildid/{deep.id}/gsym")
    assert answer.status == 200
    assert "too_large" in answer.headers["X-Symserver-Reasons"]
    assert "max_inline_depth" in unquote(answer.headers["X-Symserver-Hint"])


def test_raised_settings_lift_the_refusals(deep, server):
    with_refusals = server.get(f"/buildid/{deep.id}/gsym").body
    with serving(deep.data, env=CAPS | RAISED) as server:
        assert len(server.get(f"/buildid/{deep.id}/gsym").body) > len(with_refusals)
        assert len(deep.ask(server, "calls_past")["frames"]) == 1026
        assert deep.ask(server, "name_past")["frames"][0]["function"] == "far"
        for name in ("blocks_past", "type_past", "size_past", "origin_past"):
            [frame] = deep.ask(server, name, VARIABLES)["frames"]
            assert "variables_reason" not in frame
            assert frame["variables"][0]["location"] == {"kind": "constant", "value": "7"}


def test_variables_are_for_a_limited_number_of_addresses(deep, server):
    addresses = [deep.address("type_at_limit")] * 3
    assert len(server.symbolize(deep.id, addresses)["results"]) == 3
    assert len(server.symbolize(deep.id, addresses[:2], VARIABLES)["results"]) == 2
    module = {"build_id": deep.id, "addresses": addresses}
    answer = server.post("/symbolize", {"modules": [module], **VARIABLES})
    assert answer.status == 413
    assert "max_variable_addresses is 2" in answer.json()["error"]["message"]


def test_ranges_that_multiply_stop_at_the_limit_on_memory(deep, server, tmp_path):
    ranges = ".section .debug_ranges; .rept 20000; .quad 0, 1; .endr; .quad 0, 0"
    path, identifier, code = assemble(tmp_path, [".rept 20000; scattered; .endr"], more=ranges)
    index(deep.data, path)
    module = server.symbolize(identifier, [code])
    assert module["status"] == "too_large"
    assert "max_worker_memory" in module["hint"]


def test_a_section_that_inflates_past_max_file_size_is_refused(tmp_path):
    program = build_program(tmp_path)
    shell(
        "objcopy --dump-section .debug_str=text prog; truncate -s 8M text;"
        "objcopy --update-section .debug_str=text prog; objcopy --compress-debug-sections prog",
        tmp_path,
    )
    assert program.stat().st_size < 1 << 20
    index(tmp_path / "store", program)
    with serving(tmp_path / "store", env=CAPS | {"SYMSERVER_MAX_FILE_SIZE": "1MiB"}) as server:
        module = server.symbolize(build_id(program), [address_of(program, "leaf")])
    assert module["status"] == "too_large"
    assert ".debug_str" in module["hint"]
    assert "max_file_size" in module["hint"]


@pytest.mark.parametrize("route", ["symbolize?address={:#x}", "gsym"])
def test_an_answer_that_a_limit_cut_short_is_not_kept_once_it_is_raised(deep, server, route):
    path = f"/buildid/{deep.id}/{route.format(deep.address('calls_past'))}"
    held = {"If-None-Match": server.get(path).headers["ETag"]}
    with serving(deep.data, env=CAPS | RAISED) as raised:
        assert raised.get(path, held).status == 200
