"""Sums up the frames of a whole input for its JSON answer, which may list only some of them."""

from collections import defaultdict

from symserver.process.agreement import BUILD_GUESSED
from symserver.process.batcher import AddressAnswer
from symserver.process.judging import Identification
from symserver.process.outcomes import OutcomeTally
from symserver.text.frame_line import FrameLine
from symserver.text.reports import Report
from symserver.wire.crashes.traces import TraceCounts


class TraceOverview:
    def __init__(self) -> None:
        self.counts = TraceCounts(frames=0, resolved=0, guessed=0, reports=0, unread_lines=0)
        self.outcomes = OutcomeTally()
        self.unplaced: dict[str, None] = {}  # why bare addresses could not be placed
        self._first_lines: dict[Report, int] = {}
        self._listed = defaultdict[int, set[int]](set)  # the reports of each outcome, by its id()

    def add(
        self, line: FrameLine, build: Identification, answer: AddressAnswer, *, is_marked: bool
    ) -> None:
        site, reasons, counts = line.site, answer.result.reasons, self.counts
        report = self._first_lines.setdefault(site.report, line.input_line)
        counts.reports = len(self._first_lines)
        counts.frames += 1
        if answer.reason is None:
            counts.guessed += is_marked
            counts.resolved += not is_marked
        if build.unplaced:
            self.unplaced[build.unplaced] = None
        if site.kind == "runtime":  # no build is sought for an address that has no place in a file
            return
        outcome = self.outcomes.add(site.module, build)
        if report not in (listed := self._listed[id(outcome)]):
            listed.add(report)
            outcome.reports.append(report)
        outcome.guessed_frames += BUILD_GUESSED in reasons
        if "module_unavailable" in reasons:
            outcome.unavailable = answer.build_hint
