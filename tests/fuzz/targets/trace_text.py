"""Crash text in every form. The same text serves as its own `/proc/PID/maps`."""

from typing import get_args

import msgspec

from indexer.base.text import printable
from symserver.process.identification import BuildFinder
from symserver.process.maps import parse_maps
from symserver.text.rewriter import Rewriter, split_lines
from symserver.wire.crashes.traces import Style, TraceOptions
from tests.fuzz.targets._symbolizer import Inventor
from tests.traces.samples import MAPS, SAMPLES


def seeds(directory):
    for text in SAMPLES.values():
        yield (MAPS + text).encode()
    record = msgspec.json.encode({"log": SAMPLES["glibc"], "MESSAGE": list(b"app[0x401286]")})
    yield record + b"\nmsg=" + msgspec.json.encode(record.decode()) + b" at=app[0x401286]\n"


def run(data):
    text = data.decode("utf-8", "surrogateescape")
    lines, symbolizer = split_lines(text), Inventor()
    finder = BuildFinder(symbolizer, {}, may_open_files=False)
    options = TraceOptions(get_args(Style)[len(data) % 2], group=len(data) % 3 == 0)
    trace = Rewriter(symbolizer, finder, parse_maps(lines), options).as_json(lines)
    msgspec.json.encode(trace)
    # Only the input's own control characters come out.
    assert all(printable(each) == each for each in set(trace.text) - set(text) - {"\n"})
