"""Long lines made of the beginnings of frames, on which a careless pattern takes minutes."""

import re

import pytest

from symserver.process.identification import BuildFinder
from symserver.process.maps import parse_maps
from symserver.text.rewriter import Rewriter, split_lines
from symserver.wire.crashes.traces import TraceOptions
from tests.fuzz.targets._symbolizer import Inventor
from tests.traces.samples import MAPS, SAMPLES


def rewritten(lines):
    symbolizer = Inventor()
    finder = BuildFinder(symbolizer, {}, may_open_files=False)
    return Rewriter(symbolizer, finder, parse_maps([MAPS]), TraceOptions()).rewrite(lines)


@pytest.mark.parametrize("form", SAMPLES)
def test_a_frame_is_found_after_long_lines_that_are_nearly_frames(form):
    lines = split_lines(SAMPLES[form])
    beginnings = [re.sub(r"[\])/<][^\])/<]*$", "", line).rstrip() for line in lines[:2]]
    long = [text * (60_000 // len(text)) + "\n" for text in beginnings]
    long += [text + filler * 60_000 + "\n" for text in beginnings[:1] for filler in " a"]
    _, answers = rewritten(long + lines)
    after = [answer.format for answer in answers if answer.input_line > len(long)]
    assert len(after) >= 2 and set(after) == {form}
