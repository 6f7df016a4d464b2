"""Gives the frames that the forms have found their functions and lines."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from indexer.base.text import path_text
from symserver.process.agreement import BUILD_GUESSED
from symserver.process.batcher import AddressAnswer
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.process.program import Program
from symserver.text import doubts, perf_frames, signals
from symserver.text.bare_addresses import BareAddressPlacer
from symserver.text.frame_line import FrameLine
from symserver.text.lookups import FrameLookups
from symserver.text.observations import ReportIdentifier
from symserver.text.overview import TraceOverview
from symserver.text.report_choices import ReportChoices
from symserver.text.reports import Stack
from symserver.wire.crashes.traces import TraceLine
from symserver.wire.provider import SymbolProvider

SIGNAL_GUESSED = "signal_frame_guessed"
# These reasons are also written into the text.
MARKS = (SIGNAL_GUESSED, *doubts.GUESSES, BUILD_GUESSED)


class TextResolver:
    def __init__(
        self,
        symbolizer: SymbolProvider,
        finder: BuildFinder,
        lookups: FrameLookups,
        program: str,
        choices: ReportChoices,
    ) -> None:
        self.coverage = Coverage()
        self.overview: TraceOverview | None = None  # it grows with the input, so few callers set it
        self._symbolizer = symbolizer
        self._finder = finder
        self._lookups = lookups
        self._identify = ReportIdentifier(finder, choices).identify
        if program:
            placer = BareAddressPlacer(Program(program, symbolizer, finder), self._identify)
            self._identify = placer.identify
        # Whether the previous frame was the signal trampoline.
        self._trampoline: Literal["seen", "guessed"] | None = None
        self._stack: Stack | None = None  # of the previous frame

    def resolve(self, lines: Sequence[FrameLine]) -> Iterator[TraceLine]:
        """Each answer is made and counted as it is taken, so all of them must be taken."""
        sites = [line.site for line in lines]
        self._lookups.start_batch().choose_modules(sites, self._finder.given_for)
        perf_frames.place(lines, self._symbolizer, self._finder)
        builds = self._identify(lines)
        steps = [site.is_return for site in sites]
        answers = self._lookups.answer(list(zip(sites, builds, steps, strict=True)))
        in_doubt = self._maybe_no_returns(lines, builds, answers)
        exact = self._lookups.answer([(sites[n], builds[n], False) for n in in_doubt])
        exact_answers = map(dict(zip(in_doubt, exact, strict=True)).get, range(len(lines)))
        return map(self._resolve, lines, builds, answers, exact_answers)

    def _maybe_no_returns(
        self,
        lines: Sequence[FrameLine],
        builds: Sequence[Identification],
        answers: Sequence[AddressAnswer],
    ) -> list[int]:
        """The positions of the frames that must also be looked up without a step back."""
        positions = []
        follows_suspect = self._trampoline is not None
        for n, (line, build, answer) in enumerate(zip(lines, builds, answers, strict=True)):
            site = line.site
            is_suspect = line.form.hides_signals and signals.may_be_trampoline(site, answer.result)
            is_listed = build.not_returns and (site.symbol, site.offset) in build.not_returns
            if is_suspect or follows_suspect or is_listed:
                positions.append(n)
            follows_suspect = is_suspect
        return positions

    def _resolve(
        self,
        line: FrameLine,
        build: Identification,
        answer: AddressAnswer,
        exact: AddressAnswer | None,
    ) -> TraceLine:
        site = line.site
        is_return = site.is_return
        if exact is None:
            self._trampoline = None
        elif instead := self._if_no_return(line, build, answer, exact):
            answer, is_return = instead, False
        self._stack = site.stack
        result, module = answer.result, site.module or "[unknown]"
        self.coverage.add(module, answer.reason, is_kernel=site.is_kernel)
        if self.overview:
            is_marked = any(reason in MARKS for reason in result.reasons)
            self.overview.add(line, build, answer, is_marked=is_marked)
        hint = answer.reason if "module_unavailable" in result.reasons else result.hint
        if answer.build_hint and not answer.reason and set(result.reasons).difference(MARKS):
            hint = answer.build_hint  # the deeper cause, such as a debug file that was not fetched
            self.coverage.add_shortfall(module, hint)
        return TraceLine(
            input_line=line.input_line,
            format=line.form.name,
            module=path_text(site.module) or None,
            build_id=build.build_id,
            build_id_note=build.note if build.is_assumed else None,
            candidates=list(build.candidates),
            evidence=build.evidence,
            address=result.address if site.address is None else hex(site.address),
            return_address=is_return,
            symbol=result.symbol,
            frames=result.frames,
            reasons=result.reasons,
            hint=hint,
        )

    def _if_no_return(
        self, line: FrameLine, build: Identification, answer: AddressAnswer, exact: AddressAnswer
    ) -> AddressAnswer | None:
        """Gives the answer for a frame that is printed as a return address, but is none."""
        site = line.site
        is_next = site.stack is self._stack and not line.follows_gap and not site.is_caller
        before, self._trampoline = self._trampoline if is_next else None, None
        if line.form.hides_signals and not site.is_kernel:
            if signals.is_trampoline(site, exact.result):
                self._trampoline = "seen"
            elif exact.reason and signals.looks_like_trampoline(site):
                self._trampoline = "guessed"
            if site.is_return and (before or self._trampoline == "seen"):
                if before == "guessed" and exact.result.frames != answer.result.frames:
                    reasons = [SIGNAL_GUESSED, *exact.result.reasons]
                    marked = replace(exact.result, reasons=reasons, hint=signals.GUESS_HINT)
                    return exact._replace(result=marked)
                return exact
        return exact if site.is_return and (site.symbol, site.offset) in build.not_returns else None
