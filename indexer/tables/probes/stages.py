"""Checks a build with the cheapest facts first, and goes on only where it may still be the one.

The stages are the instructions, the symbol table as it lies in the file, the indexed symbols and
DWARF's call sites. The last two cost tens of milliseconds for libc, and the others about one each.
"""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from indexer.elf.file import ElfFile
from indexer.tables.probes.checks import Checker
from indexer.tables.probes.code import Code
from indexer.tables.probes.model import TRAMPOLINE_NAMES, BuildFindings, Finding, Probe
from indexer.tables.probes.symbols import Symbols, raw_symbols


class Examination:
    def __init__(
        self, code: Code, probes: Sequence[Probe], reports: Sequence[Sequence[int]] = ()
    ) -> None:
        """`reports` are as in a `CheckRequest`."""
        self._code = code
        self._probes = probes
        self._reports = reports or [range(len(probes))]
        self._checker = Checker(code)
        self._findings = [Finding()] * len(probes)
        self._checked_by = [self._checker] * len(probes)
        self._check(range(len(probes)), self._checker)

    def result(self) -> BuildFindings:
        pairs = zip(self._probes, self._findings, strict=True)
        is_partial = any(
            probe.expects_call if found.in_code else found.in_code is None
            for probe, found in pairs
            if found.follows_call is None and not found.is_trampoline
        )
        hint = self._code.why_unreadable if is_partial else None
        # Most findings are alike, and one object for all of those is quicker to send and to weigh.
        shared: dict[Finding, Finding] = {}
        findings = [shared.setdefault(found, found) for found in self._findings]
        return BuildFindings(findings, hint, self._code.module_sections)

    def use_raw_symbols(self, open_file: Callable[[], ElfFile]) -> None:
        # Without the instructions, only its name gives a signal trampoline away.
        by_name = not self._code.is_readable
        positions = self._still_possible() if by_name else self.lacking_symbols()
        names = {name for n in positions if (name := self._probes[n].symbol)}
        names.update(TRAMPOLINE_NAMES if by_name else ())
        if positions and (symbols := raw_symbols(open_file(), names)):
            self._check(positions, Checker(self._code, symbols))

    def use_indexed_symbols(self, open_table: Callable[[], Symbols]) -> None:
        if positions := self.lacking_symbols():
            self._check(positions, Checker(self._code, open_table()))

    def use_call_sites(self, follows_call: Callable[[int], bool | None]) -> None:
        for n in self.lacking_calls():
            checker = replace(self._checked_by[n], listed_call=follows_call)
            self._findings[n] = checker.check(self._probes[n])

    def lacking_symbols(self) -> list[int]:
        """The positions of the probes that further symbols might settle."""

        def lacks(probe: Probe, found: Finding) -> bool:
            if probe.symbol is not None:
                return found.has_symbol is None
            return bool(probe.stated_name and found.in_code) and found.fits_stated_name is None

        lacking = [n for n, is_so in enumerate(map(lacks, self._probes, self._findings)) if is_so]
        return sorted(set(lacking).intersection(self._still_possible())) if lacking else []

    def lacking_calls(self) -> list[int]:
        if self._code.is_readable or self._code.architecture is None:
            return []
        asked = (n for n in self._still_possible() if self._probes[n].expects_call)
        return [n for n in asked if self._findings[n].in_code and not self._findings[n].is_misfit]

    def _check(self, positions: Iterable[int], checker: Checker) -> None:
        """Goes by address, so that each page of code is read once."""
        probes = self._probes
        for n in sorted(positions, key=lambda n: (probes[n].symbol or "", probes[n].offset)):
            self._findings[n], self._checked_by[n] = checker.check(probes[n]), checker

    def _still_possible(self) -> list[int]:
        """Leaves out the probes that occur only in reports that the build plainly fails."""
        misfits = {n for n, finding in enumerate(self._findings) if finding.is_misfit}
        if not misfits:
            return list(range(len(self._probes)))
        failed: set[int] = set()
        passed: set[int] = set()
        for report in map(set, self._reports):
            # Even the right build fails a frame or two that only look like return addresses.
            is_failed = len(report & misfits) > max(2, len(report) // 3) or report <= misfits
            (failed if is_failed else passed).update(report)
        return [n for n in range(len(self._probes)) if n in passed or n not in failed]
