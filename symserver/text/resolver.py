"""Gives the frames that the forms have found their functions and lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from indexer.base.text import path_text
from symserver.process import namesakes
from symserver.process.batcher import AddressAnswer, AddressBasis, Batcher, CodeAddress, unresolved
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder, Identification
from symserver.process.model import ProcessModule
from symserver.text import doubts, signals
from symserver.text.form import KERNEL, Form, FrameSite
from symserver.text.reports import Report
from symserver.wire.provider import SymbolProvider
from symserver.wire.traces import TraceLine

SIGNAL_GUESSED = "signal_frame_guessed"
_NO_MAPPING = (
    "A run-time address, and no mapping of a file holds it: give --maps with a copy of that"
    " process's /proc/PID/maps, or run perf script with --show-mmap-events."
)
_NO_KERNEL_SYMBOL = "A run-time address in the kernel: use symserver symbolize --kallsyms."


class FrameLine(NamedTuple):
    input_line: int
    form: Form
    site: FrameSite
    follows_gap: bool  # since the previous frame, a line with an address was not read as a frame

    def module(self) -> ProcessModule:
        site = self.site
        stated = site.build_id.lower() if site.build_id else site.report.build_ids.get(site.module)
        if not site.is_kernel:
            return ProcessModule("file", site.module, stated)
        kind: Literal["kernel", "kernel_module"]
        kind = "kernel" if site.module == KERNEL else "kernel_module"
        return ProcessModule(kind, site.module, stated)


class TextResolver:
    def __init__(self, symbolizer: SymbolProvider, finder: BuildFinder, source_lines: int) -> None:
        self.coverage = Coverage()
        self._symbolizer = symbolizer
        self._finder = finder
        self._source_lines = source_lines
        # Whether the previous frame was the signal trampoline.
        self._trampoline: Literal["seen", "guessed"] | None = None

    def resolve(self, lines: Sequence[FrameLine]) -> list[TraceLine]:
        # No answer outlives its batch, since debug files may arrive while a log is followed.
        batcher = Batcher(self._symbolizer, self._source_lines)
        self._doubts = doubts.Doubts(self._symbolizer)
        self._doubts.choose_modules((line.site for line in lines), self._finder.given_for)
        builds = self._identify(lines)
        addresses = list(map(_code_address, lines, builds))
        batcher.fetch(_addresses_needed(lines, addresses))
        return [self._resolve(batcher, *row) for row in zip(lines, builds, addresses, strict=True)]

    def _identify(self, lines: Sequence[FrameLine]) -> list[Identification]:
        """Gives each line its build. Each module is identified once in each report."""
        positions = defaultdict[tuple[Report, ProcessModule], list[int]](list)
        for position, line in enumerate(lines):
            if line.site.kind != "runtime":
                positions[line.site.report, line.module()].append(position)
        builds = [Identification()] * len(lines)
        for (_, module), group in positions.items():
            build = self._finder.identify(module, [lines[at].site.observation() for at in group])
            for position in group:
                builds[position] = build
        return builds

    def _resolve(
        self, batcher: Batcher, line: FrameLine, build: Identification, address: CodeAddress | None
    ) -> TraceLine:
        site = line.site
        answer = _look_up(batcher, self._doubts, site, build, address)
        is_return = site.is_return
        before = None if line.follows_gap else self._trampoline
        self._trampoline = None
        if line.form.hides_signals and not site.is_kernel:
            exact = _look_up(
                batcher, self._doubts, site, build, address and _not_stepped_back(address)
            )
            if signals.is_trampoline(site, exact.result):
                self._trampoline = "seen"
            elif exact.reason and signals.looks_like_trampoline(site):
                self._trampoline = "guessed"
            before = None if site.is_caller else before
            if is_return and (before or self._trampoline == "seen"):
                if before == "guessed" and exact.result.frames != answer.result.frames:
                    reasons = [SIGNAL_GUESSED, *exact.result.reasons]
                    marked = replace(exact.result, reasons=reasons, hint=signals.GUESS_HINT)
                    exact = exact._replace(result=marked)
                answer, is_return = exact, False
        result = answer.result
        self.coverage.add(site.module or "[unknown]", answer.reason, is_kernel=site.is_kernel)
        return TraceLine(
            input_line=line.input_line,
            format=line.form.name,
            module=path_text(site.module) or None,
            build_id=build.build_id,
            build_id_note=build.note if build.is_assumed else None,
            candidates=list(build.candidates),
            address=result.address if site.address is None else hex(site.address),
            return_address=is_return,
            symbol=result.symbol,
            frames=result.frames,
            reasons=result.reasons,
            hint=answer.reason if "module_unavailable" in result.reasons else result.hint,
        )


def _code_address(line: FrameLine, build: Identification) -> CodeAddress | None:
    if not build.build_id:
        return None
    site = line.site
    symbol = site.symbol and namesakes.any_printed_as(
        path_text(site.symbol), is_kernel=site.is_kernel
    )
    return CodeAddress(AddressBasis(build.build_id, site.kind), site.offset, site.is_return, symbol)


def _not_stepped_back(address: CodeAddress) -> CodeAddress:
    return CodeAddress(address.basis, address.offset, False, address.symbol)


def _addresses_needed(
    lines: Sequence[FrameLine], addresses: list[CodeAddress | None]
) -> Iterator[CodeAddress]:
    for line, address in zip(lines, addresses, strict=True):
        if address:
            yield from doubts.readings(line.site, address)
            if line.form.hides_signals:
                yield _not_stepped_back(address)
            if line.site.size is not None:
                yield from namesakes.size_probes(address, line.site.size)


def _look_up(
    batcher: Batcher,
    doubt: doubts.Doubts,
    site: FrameSite,
    build: Identification,
    address: CodeAddress | None,
) -> AddressAnswer:
    if site.kind == "runtime":
        return unresolved("needs_mapping", _NO_KERNEL_SYMBOL if site.is_kernel else _NO_MAPPING)
    if address is None:
        return unresolved("ambiguous_build" if build.candidates else "no_build_id", build.note)
    if site.is_doubtful:
        return doubt.look_up(batcher, site, address)
    return namesakes.look_up(batcher, address, site.size, site.address)
