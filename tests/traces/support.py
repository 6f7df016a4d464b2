"""Rewrites text in process. Every address resolves to a call that is inlined in another."""

from symserver.process.identification import BuildFinder
from symserver.process.maps import parse_maps
from symserver.text.rewriter import Rewriter, split_lines
from symserver.wire.crashes.traces import TraceOptions
from symserver.wire.response import Frame, ModuleResult, Result
from tests.fuzz.targets._symbolizer import Inventor
from tests.traces.samples import MAPS

_FRAMES = [
    Frame(function='operator""_é', file="C:\\src\\a.c", line=3, inlined=True),
    Frame(function="outer", file="/src/a.c", line=9, inlined=False),
]


def from_another_machine(report):
    """Moves the system's libraries, so that the command cannot answer from this machine's own."""
    return report.replace("/lib/x86_64-linux-gnu/", "/lib/elsewhere/")


class Inliner(Inventor):
    def _module(self, module):
        results = [Result(frames=_FRAMES) for _ in module.addresses]
        return ModuleResult(build_id=module.build_id, status="found", results=results)

    def builds_named(self, path):
        return []


def rewriter(**options):
    symbolizer = Inliner()
    finder = BuildFinder(symbolizer, dict.fromkeys(["app", "é"], "cd" * 20), may_open_files=False)
    return Rewriter(symbolizer, finder, parse_maps([MAPS]), TraceOptions(**options))


def rewritten(text):
    return rewriter().rewrite(split_lines(text))[0]
