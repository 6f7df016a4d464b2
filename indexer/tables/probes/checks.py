"""Tests one build against probes."""

from collections.abc import Sequence

from msgspec.structs import replace

from indexer.elf.layout import virtual_address
from indexer.tables.probes.code import Code
from indexer.tables.probes.model import PAGE_SIZE, BuildFindings, Finding, Probe
from indexer.tables.probes.symbols import Extent, SymbolSearch


class Checker:
    def __init__(self, code: Code, symbols: SymbolSearch) -> None:
        self._code = code
        self._symbols = symbols

    def check(self, probes: Sequence[Probe]) -> BuildFindings:
        findings = [self._check(probe) for probe in probes]
        return BuildFindings(findings, self._code.why_unreadable)

    def _check(self, probe: Probe) -> Finding:
        if probe.symbol is not None:
            return self._check_named(probe, probe.symbol)
        if not self._code.can_place(probe):
            return Finding()
        address = self._code.place(probe)
        return Finding(in_code=False) if address is None else self._check_at(probe, address)

    def _check_named(self, probe: Probe, name: str) -> Finding:
        namesakes = self._symbols.named(name)
        if not namesakes:
            return Finding(has_symbol=False if self._symbols.is_complete else None)
        findings = {
            each.address: replace(
                self._check_at(probe, each.address + probe.offset),
                has_symbol=True,
                fits_symbol=self._fits_symbol(probe, each),
            )
            for each in sorted(namesakes)
        }
        fitting = [address for address, finding in findings.items() if not finding.is_misfit]
        best = max(findings.values(), key=lambda f: (not f.is_misfit, bool(f.follows_call)))
        return replace(
            best, symbol_addresses=tuple(virtual_address(self._code.layout, a) for a in fitting)
        )

    def _check_at(self, probe: Probe, address: int) -> Finding:
        code = self._code
        # A call that never returns may be the last instruction of its section.
        if not (code.holds(address) or (probe.is_return and code.holds(address - 1))):
            return Finding(in_code=False)
        end = code.return_address(address) if probe.is_stepped_back else address
        is_trampoline = code.is_trampoline(end) or code.is_trampoline(address)
        return Finding(
            in_code=True,
            follows_call=code.follows_call(end)
            if probe.expects_call and not is_trampoline
            else None,
            is_trampoline=is_trampoline,
            fits_run_time_address=self._fits_run_time_address(probe, address),
            fits_stated_name=self._fits_stated_name(probe, address),
        )

    def _fits_run_time_address(self, probe: Probe, address: int) -> bool | None:
        # The sections of a kernel module are packed together, and need not start on a page.
        if probe.run_time_address is None or self._code.layout.relocatable:
            return None
        bias = probe.run_time_address - address
        can_move = self._code.is_position_independent or self._code.is_kernel
        return bias % PAGE_SIZE == 0 if can_move else bias == 0

    def _fits_stated_name(self, probe: Probe, address: int) -> bool | None:
        if probe.stated_name is None or "@plt" in probe.stated_name[0] or probe.stated_name[1] < 0:
            return None
        start = address - probe.stated_name[1]
        if self._symbols.first_start_from(start) == start:
            return True
        return False if self._symbols.is_complete else None

    def _fits_symbol(self, probe: Probe, symbol: Extent) -> bool | None:
        if probe.size is None:
            is_known = symbol.size and probe.offset >= 0
            return probe.offset < symbol.size + probe.is_return if is_known else None
        if probe.size == symbol.size:
            return True
        # The kernel prints the distance to the next symbol, which includes any padding. That
        # symbol may also be a label inside the function.
        end = symbol.address + probe.size
        following = self._symbols.first_start_from(
            symbol.address + min(symbol.size or probe.size, probe.size)
        )
        if following == end:
            return True
        area = self._code.area_at(symbol.address)
        # After the last function of a section comes whatever the kernel has loaded there.
        is_last = area is not None and (following is None or following >= area.address + area.size)
        is_unsure = (is_last or not self._symbols.is_complete) and probe.size > symbol.size
        return None if is_unsure else False
