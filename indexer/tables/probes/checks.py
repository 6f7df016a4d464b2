"""Tests one build against one probe, with the facts that are at hand."""

import re
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from indexer.elf.layout import virtual_address
from indexer.tables.probes.code import Code
from indexer.tables.probes.model import PAGE_SIZE, SPACE, TRAMPOLINE_NAMES, Finding, Probe
from indexer.tables.probes.symbols import Extent, Symbols

# Any other name was demangled or made up by its emitter, and we may spell it differently.
_AS_LINKED = re.compile(r"[\w.$]+", re.ASCII)


class Checker(msgspec.Struct, frozen=True):
    code: Code
    symbols: Symbols | None = None
    listed_call: Callable[[int], bool | None] | None = None  # stands in for the instructions

    def check(self, probe: Probe) -> Finding:
        if probe.symbol is not None:
            return self._check_named(probe, probe.symbol)
        if not self.code.can_place(probe):
            return Finding()
        address = self.code.place(probe)
        return Finding(in_code=False) if address is None else self._check_at(probe, address)

    def _check_named(self, probe: Probe, name: str) -> Finding:
        if self.symbols is None:
            return Finding()
        namesakes = sorted(set(self.symbols.named(name)))
        if not namesakes:
            is_absent = self.symbols.lists_all_names and _AS_LINKED.fullmatch(name)
            return Finding(has_symbol=False if is_absent else None)
        findings = [
            replace(
                self._check_at(probe, (each.address + probe.offset) % SPACE),
                has_symbol=True,
                fits_symbol=self._fits_symbol(probe, each, self.symbols),
            )
            for each in namesakes
        ]
        starts = {s.address for s, f in zip(namesakes, findings, strict=True) if not f.is_misfit}
        best = max(findings, key=lambda f: (not f.is_misfit, f.checks.count(True)))
        shown = (virtual_address(self.code.layout, start) for start in sorted(starts))
        return replace(best, symbol_addresses=tuple(shown))

    def _check_at(self, probe: Probe, address: int) -> Finding:
        code = self.code
        # A call that never returns may be the last instruction of its section.
        if not (code.holds(address) or (probe.is_return and code.holds(address - 1))):
            return Finding(in_code=False)
        end = code.return_address(address) if probe.is_stepped_back else address
        is_trampoline = self._is_trampoline(address) or (
            end != address and self._is_trampoline(end)
        )
        follows_call = self.listed_call or code.follows_call
        return Finding(
            in_code=True,
            follows_call=follows_call(end) if probe.expects_call and not is_trampoline else None,
            is_trampoline=is_trampoline,
            is_context_exit=code.is_context_exit(end),
            fits_run_time_address=self._fits_run_time_address(probe, address),
            fits_stated_name=self._fits_stated_name(probe, address),
        )

    def _is_trampoline(self, address: int) -> bool:
        if self.code.is_readable or self.symbols is None:
            return self.code.is_trampoline(address)
        named = map(self.symbols.named, TRAMPOLINE_NAMES)
        return any(symbol.address == address for namesakes in named for symbol in namesakes)

    def _fits_run_time_address(self, probe: Probe, address: int) -> bool | None:
        # The sections of a kernel module are packed together, and need not start on a page.
        if probe.run_time_address is None or self.code.layout.relocatable:
            return None
        bias = probe.run_time_address - address
        can_move = self.code.is_position_independent or self.code.is_kernel
        return bias % PAGE_SIZE == 0 if can_move else bias == 0

    def _fits_stated_name(self, probe: Probe, address: int) -> bool | None:
        if probe.stated_name is None or self.symbols is None:
            return None
        name, offset = probe.stated_name
        if "@plt" in name or offset < 0:
            return None
        start = address - offset
        if self.symbols.first_start_from(start) == start:
            return True
        return False if self.symbols.lists_all_starts else None

    def _fits_symbol(self, probe: Probe, symbol: Extent, symbols: Symbols) -> bool | None:
        if probe.size is None:
            is_known = symbol.size and 0 <= probe.offset < SPACE // 2
            return probe.offset < symbol.size + probe.is_return if is_known else None
        if probe.size == symbol.size:
            return True
        # The kernel prints the distance to the next symbol, which includes any padding. That
        # symbol may also be a label inside the function.
        end = symbol.address + probe.size
        following = symbols.first_start_from(
            symbol.address + min(symbol.size or probe.size, probe.size)
        )
        if following == end:
            return True
        area = self.code.area_at(symbol.address)
        # After the last function of a section comes whatever the kernel has loaded there.
        is_last = area is not None and (following is None or following >= area.address + area.size)
        is_unsure = (is_last or not symbols.lists_all_starts) and probe.size > symbol.size
        return None if is_unsure else False
