"""The work that a long log is spared, and the answers that must not suffer for it."""

import random

import pytest

from symserver.process.identification import BuildFinder
from symserver.text.cues import CueFinder
from symserver.text.forms import FORMS
from symserver.text.rewriter import Rewriter
from symserver.wire.crashes.traces import TraceOptions
from symserver.wire.provider import SymbolProvider
from symserver.wire.response import Frame, ModuleResult, Result, Symbol

_TRAMPOLINE = 0x5008


class Recorder(SymbolProvider):
    """Has a function at every 0x100 bytes and one trampoline. A line's number is its address."""

    def __init__(self):
        self.asked = []
        self.reasons = []

    def answer(self, request):
        return list(map(self._module, request.modules))

    def _module(self, module):
        results = []
        for each in module.addresses:
            if isinstance(each, int):
                results.append(self._result(each, module.return_addresses))
            else:
                results.append(self._result(each.address, each.return_address))
        return ModuleResult(build_id=module.build_id, status="found", results=results)

    def _result(self, address, is_return):
        self.asked.append(at := address - is_return)
        symbol = Symbol("f", address - (at & ~0xFF), 8 if at >> 8 == _TRAMPOLINE >> 8 else 0x100)
        if at == _TRAMPOLINE:
            symbol = Symbol("__restore_rt", 0, 9)
        frames = [Frame(function=symbol.name, file="a.c", line=at, inlined=False)]
        return Result(symbol=symbol, frames=frames, reasons=self.reasons)

    def close(self):
        pass


def new_rewriter(symbolizer, **options):
    finder = BuildFinder(symbolizer, {"app": "ab" * 20}, may_open_files=False)
    return Rewriter(symbolizer, finder, [], TraceOptions(), **options)


def stack(*offsets):
    return ["a crash\n", *(f"/srv/app(+{at:#x})[{0x5500_0000 + at:#x}]\n" for at in offsets)]


def test_the_cue_finder_finds_what_a_plain_search_finds():
    cues = [(cue, 1 << n) for n, cue in enumerate(cue for form in FORMS for cue in form.cues)]
    finder, chance = CueFinder(cues), random.Random(1)
    pieces = [part for cue, _ in cues for part in (cue, cue.upper(), cue[1:], cue[:-1])]
    pieces += ["°ø", "İ", "\udc80", "😀", "\0"]  # the first has the low bits of `0x`
    for _ in range(2000):
        line = "".join(chance.choices(pieces, k=chance.randrange(5)))
        assert finder.bits_in(line) == sum(bit for cue, bit in cues if cue in line.lower()), line


def test_a_place_is_looked_up_once_and_again_only_beside_a_trampoline():
    symbolizer = Recorder()
    log = stack(0x1011, 0x2021, 0x2021) + stack(0x1011, _TRAMPOLINE, 0x2021, 0x3031)
    _, answers = new_rewriter(symbolizer).rewrite(log)
    lines = [answer.frames[0].line for answer in answers]
    assert lines == [0x1010, 0x2020, 0x2020, 0x1010, _TRAMPOLINE, 0x2021, 0x3030]
    assert sorted(symbolizer.asked) == sorted({*lines, _TRAMPOLINE - 1})


@pytest.mark.parametrize(
    ("is_file", "reasons", "lookups"), [(True, [], 1), (True, ["malformed"], 2), (False, [], 2)]
)
def test_only_a_complete_answer_for_a_file_outlives_its_batch(is_file, reasons, lookups):
    symbolizer = Recorder()
    symbolizer.reasons = reasons
    rewriter = new_rewriter(symbolizer, is_file=is_file)
    assert rewriter.rewrite(stack(0x1011))[0] == rewriter.rewrite(stack(0x1011))[0]
    assert symbolizer.asked == [0x1010] * lookups
