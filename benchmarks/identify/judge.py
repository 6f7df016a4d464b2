"""Compares symserver's answers with what llvm-symbolizer says about the builds that ran."""

import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from benchmarks import llvm
from benchmarks.agreement.symbols import SymbolTable, stem
from benchmarks.agreement.witnesses import ask_objdump
from benchmarks.chains import Chain
from benchmarks.identify.reports import Release, Report, TrueFrame

_MARKS = {"build_guessed", "signal_frame_guessed"}
Answer = dict[str, Any]  # one of the `lines` of POST /trace


@dataclasses.dataclass
class Tally:
    """`reports` and `answered` count reports, and the other numbers count frames."""

    reports: int = 0
    answered: int = 0  # every frame has its right name
    frames: int = 0
    named: int = 0
    marked: int = 0
    wrong_names_marked: int = 0
    wrong_names_unmarked: int = 0
    wrong_inlined_only: int = 0  # of the wrong names, those whose outermost function is right
    wrong_lines_marked: int = 0
    wrong_lines_unmarked: int = 0
    examples: list[str] = dataclasses.field(default_factory=list)  # of wrong names

    @property
    def wrong_names(self) -> int:
        return self.wrong_names_marked + self.wrong_names_unmarked


class Judge:
    def __init__(self, reports: Iterable[Report]) -> None:
        wanted = defaultdict[Release, set[int]](set)
        for report in reports:
            for frame in report:
                wanted[frame.release].add(frame.instruction)
        # A function has two names, the one in the source and the one that the linker knows.
        self._chains: dict[tuple[Release, int], tuple[Chain, Chain]] = {}
        for release, instructions in wanted.items():
            addresses = sorted(instructions)
            linked = llvm.chains(release.binary, addresses)
            in_source = llvm.chains(release.binary, addresses, "--functions=short")
            for address, *chains in zip(addresses, linked, in_source, strict=True):
                self._chains[release, address] = chains[0], chains[1]
        self._symbols_of = functools.cache(SymbolTable)

    def add(self, tally: Tally, report: Report, answers: list[Answer]) -> None:
        right = [self._add_frame(tally, *pair) for pair in zip(report, answers, strict=True)]
        tally.reports += 1
        tally.answered += all(right)

    def _add_frame(self, tally: Tally, frame: TrueFrame, answer: Answer) -> bool:
        """Returns whether the frame got its right name."""
        tally.frames += 1
        ours = answer.get("frames", [])[::-1]
        if not any(each.get("function") or each.get("line") for each in ours):
            return False
        is_marked = not _MARKS.isdisjoint(answer.get("reasons", ()))
        tally.named += 1
        tally.marked += is_marked
        if not all(self._is_name_right(frame, *each) for each in enumerate(ours)):
            tally.wrong_names_marked += is_marked
            tally.wrong_names_unmarked += not is_marked
            tally.wrong_inlined_only += self._is_name_right(frame, 0, ours[0])
            truth = self._chains[frame.release, frame.instruction][0]
            right = " > ".join(each.function for each in reversed(truth))
            given = " > ".join(each.get("function", "??") for each in ours)
            tally.examples.append(f"`{frame.glibc_line}` is in `{right}`, and was called `{given}`")
            return False
        if not all(self._is_line_right(frame, *each) for each in enumerate(ours)):
            tally.wrong_lines_marked += is_marked
            tally.wrong_lines_unmarked += not is_marked
        return bool(ours[0].get("function"))

    def _is_name_right(self, frame: TrueFrame, depth: int, ours: dict[str, Any]) -> bool:
        """`depth` counts from the outermost function, whose aliases are right too."""
        names = {ours[field] for field in ("function", "linkage_name") if field in ours}
        chains = self._chains[frame.release, frame.instruction]
        theirs = [chain[-1 - depth].function for chain in chains if depth < len(chain)]
        if not names or set(map(stem, names)) & set(map(stem, theirs)):
            return True
        if depth or not theirs:
            return False
        if any(name.endswith("@plt") for name in names):  # llvm-symbolizer names no stub
            label = ask_objdump(frame.release.binary, [frame.instruction])[frame.instruction]
            return label in names or label.startswith("*ABS*")
        symbols = self._symbols_of(frame.release.binary.debug_file)
        return any(symbols.are_one_function(name, theirs[0], frame.instruction) for name in names)

    def _is_line_right(self, frame: TrueFrame, depth: int, ours: dict[str, Any]) -> bool:
        if not ours.get("line"):
            return True
        theirs = self._chains[frame.release, frame.instruction][0][-1 - depth]
        same_file = os.path.basename(ours.get("file", "")) == os.path.basename(theirs.file)
        return same_file and ours["line"] == theirs.line
