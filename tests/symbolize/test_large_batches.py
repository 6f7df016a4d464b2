"""Batches that outgrow the small caches with which frames, strings and pages are found."""

import random

import pytest

from indexer.base.cursor import Cursor
from indexer.base.source import ByteSource
from indexer.tables.resolvers.held_pages import HeldPages
from symserver.wire.response import DETAILED_COMPACT
from tests.support.tools import build_id, run
from tests.symbolize.answers import code_addresses, expand, llvm_chains

FUNCTIONS = [f"f{number}" for number in range(600)]
# The first and the last line number of each length that C allows.
LINES = [line for digits in range(10) for line in (10**digits, min(10 ** (digits + 1), 2**31) - 1)]


@pytest.fixture(scope="module")
def program(bench, tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    source = [
        "volatile int v;",
        "static inline __attribute__((always_inline)) void inner(void) { v += 1; }",
        "static inline __attribute__((always_inline)) void outer(void) { inner(); v += 2; }",
        "int main(void) { return 0; }",
    ]
    for number, name in enumerate(FUNCTIONS):
        source += [f"#line {LINES[number % len(LINES)]}", f"void {name}(void) {{ outer(); }}"]
    (directory / "many.c").write_text("\n".join(source))
    run("gcc", "-g", "-Wl,--build-id", "-o", directory / "many", directory / "many.c")
    bench.add(directory / "many")
    return directory / "many"


@pytest.mark.parametrize("headers", [{}, {"Accept": DETAILED_COMPACT}])
def test_thousands_of_frames_in_any_order(bench, program, headers):
    addresses = random.Random(1).sample(code_addresses(program, *FUNCTIONS), 10_000)
    request = {"modules": [{"build_id": build_id(program), "addresses": addresses}]}
    answer = bench.server.post("/symbolize", {**request, "format": "compact"}, headers)
    [module] = answer.json()["modules"]
    chains = [list(map(tuple, chain)) for chain in expand(module)]
    assert chains == llvm_chains(program, addresses)
    assert {chain[-1][2] for chain in chains} == set(LINES)
    assert len(module["frames"]) > 3000
    assert len(set(module["strings"])) == len(module["strings"])


class CountedPages(ByteSource):
    def __init__(self, content):
        self.content, self.size, self.reads = content, len(content), 0

    def page(self, offset):
        self.reads += 1
        start = offset - offset % 100
        return start, memoryview(self.content)[start : start + 100]


@pytest.mark.parametrize(("budget", "holds_all"), [(1000, True), (250, False)])
def test_held_pages_are_read_once_within_their_budget(budget, holds_all):
    chance = random.Random(2)
    source = CountedPages(chance.randbytes(950))
    cursor = Cursor(HeldPages(source, budget), "pages")
    for offset in chance.sample(range(947), 947):
        cursor.seek(offset)
        assert cursor.uint(4) == int.from_bytes(source.content[offset : offset + 4], "little")
    assert (source.reads == 10) == holds_all
