"""Names that no compiler writes."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from indexer.base.text import to_text
from indexer.tables.demangle import Dialect, Namer
from tests.support.tools import build_id, build_program

DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
HASH = "17h0123456789abcdefE"


def doubling(times):
    """Each parameter is a template of two of the one before."""
    return "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in DIGITS[:times])


def test_costly_names_stay_as_they_are_and_cost_no_other_answer(bench, tmp_path):
    hostile = [
        doubling(35),
        "_Z1f" + "P" * 60_000 + "i",
        "_Z1f" + "1AI" * 15_000 + "i" + "E" * 15_000,
        "_RINvC1a1f" + "R" * 60_000 + "uE",
        "_Z" + "sr1" * 20_000,
        "camlA" + "__A" * 20_000 + "-",
        "x" + ".cold" * 20_000 + "x",
    ]
    names = [*hostile, doubling(12)]
    source = "".join(f'"{name}": ret\n.size "{name}", 1\n' for name in names)
    program = build_program(tmp_path, "clang-19 -shared -nostdlib", {"m.s": source})
    bench.add(program)
    results = bench.symbolize(build_id(program), [{"symbol": name} for name in names])["results"]
    found = [result["frames"][0]["function"] for result in results]
    # Whether the pointers overflow the stack depends on its size.
    assert found[1] in (names[1], "f(int" + "*" * 60_000 + ")")
    assert found[2] in (names[2], "f(" + "A<" * 15_000 + "int" + ">" * 15_000 + ")")
    assert [found[0], *found[3:-1]] == [hostile[0], *hostile[3:]]
    assert found[-1].count("int") == 2**14 - 2


@pytest.mark.parametrize(
    ("symbol", "function"),
    [
        (f"_ZN1a1b{HASH}.llvm.123", "a::b"),
        ("_RNvCs1234_1a1b.llvm.9D1C9369", "a::b"),
        ("_Z1fi.isra.0.cold@@V2", "f(int)"),
        (f"_ZN1a7$ud800${HASH}", None),
        (f"_ZN1a4$XY${HASH}", None),
        ("_Zebra", None),
        ("camlCase", None),
        ("camlA__b$add_1", None),  # two schemes fit, and no build decides
    ],
)
def test_suffixes_and_near_misses(symbol, function):
    assert Namer().from_symbol(symbol).function == (function or symbol)


PIECES = f"""$ $$ . .. __ _1 $ad $$c3 $ff $ud800$ $u110000$ $LT$ 7$udfff$ 1 2 3 u3 u8 a A E I S_ T_
    srSt N v C1a Kc d800_ {HASH} @plt .cold [ ] é""".split()
NAMES = st.builds(
    lambda start, pieces: start + b"".join(pieces),
    st.sampled_from([b"", b"_Z", b"_Z1", b"_ZN", b"_RNvC", b"camlA", b"camlA__", b"camlA."]),
    st.lists(st.sampled_from([p.encode() for p in PIECES]) | st.binary(max_size=2), max_size=8),
)


@settings(max_examples=1000)
@given(NAMES, st.sampled_from(["", "__", ".", "$"]), st.booleans())
@example(b"camlA__$ad_1", "__", False)
@example(f"_ZN7$udfff${HASH}".encode(), "", False)
@example("_Z1év".encode(), "", False)
@example(b"_RINvC1a1fKcd800_E", "", False)
def test_every_name_is_valid_utf8(raw, separator, has_go):
    namer = Namer(Dialect(separator, has_go))
    for name in (namer.from_symbol(to_text(raw)), namer.from_dwarf(raw, b"")):
        "".join(name).encode("utf-8")
        assert bool(name.function) == bool(raw)
