"""Gives a module to the frames that are only a run-time address, for `--program`."""

from collections.abc import Callable, Sequence

from indexer.base.text import path_text
from symserver.process.judging import Identification
from symserver.process.load_bias import BareAddress, Fit
from symserver.process.program import Program
from symserver.text.frame_line import FrameLine
from symserver.text.reports import Report
from symserver.wire.crashes.probes import MOST_BARE_ADDRESSES

_Identify = Callable[[Sequence[FrameLine]], list[Identification]]


class BareAddressPlacer:
    def __init__(self, program: Program, identify: _Identify) -> None:
        self._identify = identify
        self._program = program
        self._previous: FrameLine | None = None
        # When a log is followed, the rest of a report may come in the next batch.
        self._latest: dict[Report, list[BareAddress]] = {}

    def identify(self, lines: Sequence[FrameLine]) -> list[Identification]:
        """Places the bare frames, has all builds chosen, and adds what is in doubt."""
        outcomes = self._place(lines)
        return [
            _qualified(build, outcomes[position]) if position in outcomes else build
            for position, build in enumerate(self._identify(lines))
        ]

    def _place(self, lines: Sequence[FrameLine]) -> dict[int, Fit | str]:
        """For the position of each bare frame, gives its fit or else why it has none."""
        outcomes: dict[int, Fit | str] = {}
        for report, bare in self._by_report(lines).items():
            addresses = list(dict.fromkeys([*self._latest.get(report, ()), *bare.values()]))
            self._latest = {report: addresses[:MOST_BARE_ADDRESSES]}
            is_stepped_back = any(lines[position].site.is_stepped_back for position in bare)
            fits, why_no_more = self._program.place(addresses, is_stepped_back)
            for position in bare:
                site = lines[position].site
                fit = next((fit for fit in fits if fit.spans(site.offset)), None)
                outcomes[position] = fit or why_no_more
                if fit:
                    site.module, site.kind = fit.module, "virtual"
                    site.offset -= fit.bias
                    site.build_id = fit.module if fit.module == self._program.build_id else None
        return outcomes

    def _by_report(self, lines: Sequence[FrameLine]) -> dict[Report, dict[int, BareAddress]]:
        reports: dict[Report, dict[int, BareAddress]] = {}
        for position, line in enumerate(lines):
            site, previous, self._previous = line.site, self._previous, line
            if site.kind == "runtime" and not site.module and not site.is_kernel:
                inner = previous.site if previous and previous.site.stack is site.stack else None
                expects_call = site.is_return or site.is_stepped_back
                bare = BareAddress(site.offset, expects_call, inner.address if inner else None)
                reports.setdefault(site.report, {})[position] = bare
        return reports


def _qualified(build: Identification, outcome: Fit | str) -> Identification:
    if isinstance(outcome, str):
        note = f"Bare addresses that --program could not place: {outcome}."
        return build._replace(note=note, unplaced=outcome)
    if not outcome.is_thin or not build.build_ids:
        return build
    note = (
        f"a guess, since only {outcome.support} addresses follow calls to show where"
        f" {path_text(outcome.module)} was loaded"
    )
    return build._replace(is_guess=True, found_by="evidence", note=note, placed_by=outcome.support)
