"""Turns the frames in the text of `perf script` into the sites of a profile."""

import functools
from collections import defaultdict
from itertools import chain, islice
from typing import NamedTuple

from indexer.tables.demangle import Namer
from symserver.process.file_layout import Mapped
from symserver.process.identification import BuildFinder
from symserver.process.model import (
    FIRST_KERNEL_ADDRESS,
    VDSO,
    ProcessMapping,
    ProcessModule,
    mapped_by_module,
    names_a_file,
)
from symserver.process.perf import addresses as perf_addresses
from symserver.process.perf import lines as perf_lines
from symserver.process.perf.addresses import Convention, PrintedAddress
from symserver.process.perf.lines import INLINED, KERNEL_PID, PERF_KERNEL, PerfFrame
from symserver.profiles import model
from symserver.profiles.mappings import file_module, kernel_mapping, user_mapping
from symserver.profiles.model import Line, ProfileSite, site_in
from symserver.profiles.text_lines import as_name, as_path
from symserver.wire.provider import SymbolProvider

_MAPPINGS_TRIED = 64  # of other processes, to tell the convention
_NAMELESS = ProcessModule(
    "opaque",
    "[unknown]",
    reason="the text names no module: run perf script with --no-inline, and with dso in -F.",
)
_AMBIGUOUS = "the text does not show which mapping of this path is meant: use perf.data."
UNPLACED = (
    "the text does not show where this file was loaded, and the stored builds do not settle it:"
    " use perf script --show-mmap-events, or -F +dsoff."
)


class ScriptTask(NamedTuple):
    pid: int
    command: str  # it changes at an exec, when the files are loaded anew


class ScriptSite(NamedTuple):
    """A site that may still have to be placed. Its address is then the one that perf printed."""

    site: ProfileSite
    is_return: bool  # the address has been stepped back by one
    printed: PrintedAddress | None = None


class ScriptSites:
    """Numbers the sites as they are read. `settle` places those that the text leaves open."""

    def __init__(self) -> None:
        self._namer = Namer()
        self._numbers: dict[ScriptSite, int] = {}
        self._conventions: set[Convention | None] = set()
        self._mappings = defaultdict[tuple[str, int], list[ProcessMapping]](list)  # by path and pid
        self._of_process = defaultdict[int, list[ProcessMapping]](list)
        self._of_any_process = defaultdict[str, set[ProcessMapping]](set)
        self._modules = defaultdict[str, set[ProcessModule]](set)
        self._name = functools.lru_cache(1 << 15)(self._make_name)
        self.number = functools.lru_cache(1 << 15)(self._number)
        self._shown_by = functools.lru_cache(1 << 15)(self._convention_of)

    def note_mapping(self, line: str) -> None:
        if record := perf_lines.parse_mmap(as_path(line)):
            self.add_mapping(*record)

    def add_mapping(self, pid: int, listed: ProcessMapping) -> None:
        if pid == KERNEL_PID:
            path, mapping = PERF_KERNEL, kernel_mapping(listed)
        elif listed.is_executable:
            path, mapping = listed.path, user_mapping(pid, listed)
        else:
            return
        self._mappings[path, pid].append(mapping)
        self._of_process[pid].append(mapping)
        self._of_any_process[path].add(mapping)
        self._modules[path].add(mapping.module)
        self.number.cache_clear()
        self._shown_by.cache_clear()

    def mapped(self) -> dict[ProcessModule, Mapped]:
        return mapped_by_module(chain.from_iterable(self._of_any_process.values()))

    def convention(self, frames: list[PerfFrame]) -> Convention | None:
        """What the frames of one call chain show."""
        shown = set(map(self._shown_by, frames))
        self._conventions |= shown
        return perf_addresses.agreed(shown)

    def settle(self, symbolizer: SymbolProvider, finder: BuildFinder) -> list[ScriptSite]:
        """Gives the sites in the order of their numbers. Some may now be equal."""
        if not (printed := [each.printed for each in self._numbers if each.printed]):
            return list(self._numbers)
        from symserver.process.perf.placement import place_addresses

        usual = perf_addresses.agreed(self._conventions)
        placed = place_addresses(printed, usual, symbolizer, finder)
        settled = []
        for site, is_return, open_address in self._numbers:
            module, address = site.module, site.address
            if open_address and (place := placed.get(open_address)):
                module = module._replace(kind="linked" if place.kind == "virtual" else "file")
                address = max(place.offset - is_return, 0)
            elif open_address and (module.build_id or finder.candidates(module.path).builds):
                module = ProcessModule("opaque", module.path, reason=UNPLACED)
            elif open_address:
                module = module._replace(kind="unplaced")  # the advice will be to store the file
            settled.append(ScriptSite(site._replace(module=module, address=address), is_return))
        return settled

    def _convention_of(self, frame: PerfFrame) -> Convention | None:
        path = as_path(frame.path or INLINED)
        if path == INLINED or not names_a_file(path) or model.pid_of_jit_map(path) is not None:
            return None
        mappings = islice(self._of_any_process.get(path, ()), _MAPPINGS_TRIED)
        return perf_addresses.convention_of(frame, mappings)

    def _number(
        self,
        task: ScriptTask,
        frames: tuple[PerfFrame, ...],
        is_return: bool,
        convention: Convention | None,
    ) -> int:
        """`frames` are those of one address: the inlined calls, and then their function."""
        outer = frames[-1]
        place = self._place(task, outer, is_return, convention)
        printed = None
        if isinstance(place, PrintedAddress):
            printed, place = place, ProfileSite(place.module, outer.address - is_return)
        stated = tuple(
            self._name(frame.symbol, frame.path) for frame in frames if frame.symbol is not None
        )
        offset = None if outer.offset is None else outer.offset - is_return
        site = ScriptSite(place._replace(stated=stated, stated_offset=offset), is_return, printed)
        return self._numbers.setdefault(site, len(self._numbers))

    def _make_name(self, symbol: str, path: str | None) -> Line:
        if model.pid_of_jit_map(path or "") is not None:  # a JIT's names are not symbols to tidy
            return Line(as_name(symbol))
        return Line(*self._namer.from_symbol(as_name(symbol)))

    def _place(
        self, task: ScriptTask, frame: PerfFrame, is_return: bool, convention: Convention | None
    ) -> ProfileSite | PrintedAddress:
        path, address = as_path(frame.path or INLINED), frame.address - is_return
        if address >= FIRST_KERNEL_ADDRESS and path != "[vsyscall]":
            return self._in_kernel(path, address)
        if path == INLINED:
            own = self._of_process.get(task.pid, ()) if convention == "runtime" else ()
            mapping = next((each for each in reversed(own) if each.holds(address)), None)
            return site_in(mapping, address) if mapping else ProfileSite(_NAMELESS, address)
        if path == "[unknown]":
            return ProfileSite(model.UNMAPPED, address)
        if (jit_pid := model.pid_of_jit_map(path)) is not None:
            return ProfileSite(model.jit_module(jit_pid), address)
        mapped = set() if convention == "file_offset" else self._mapped(task.pid, path, address)
        if convention == "runtime" and len(mapped) == 1 and frame.file_offset is None:
            return mapped.pop()
        modules = {site.module for site in mapped} or self._modules_at(task.pid, path)
        if len(modules) > 1:
            return ProfileSite(ProcessModule("opaque", path, reason=_AMBIGUOUS), address)
        module = modules.pop()
        if frame.file_offset is not None:
            return ProfileSite(module, max(frame.file_offset - is_return, 0))
        if convention == "file_offset" or module.kind != "file":
            return ProfileSite(module, address)
        if path == VDSO and not module.build_id:
            return ProfileSite(module._replace(kind="unplaced"), address)
        offset = mapped.pop().address + is_return if len(mapped) == 1 else None
        return PrintedAddress(module, frame, is_return, convention, offset, task)

    def _in_kernel(self, path: str, address: int) -> ProfileSite:
        for mapping in reversed(self._mappings[PERF_KERNEL, KERNEL_PID]):
            if mapping.holds(address):
                return site_in(mapping, address)
        if path == PERF_KERNEL:
            return ProfileSite(ProcessModule("kernel", PERF_KERNEL), address)
        return ProfileSite(model.UNMAPPED_KERNEL, address)

    def _mapped(self, pid: int, path: str, address: int) -> set[ProfileSite]:
        """What a run-time address may mean, by the process's own mappings or else anyone's.

        Those of others count because a thread or a forked child is printed with another number than
        the process that made the mapping.
        """
        for own in reversed(self._mappings.get((path, pid), ())):
            if own.holds(address):
                return {site_in(own, address)}
        others = self._of_any_process.get(path, ())
        return {site_in(other, address) for other in others if other.holds(address)}

    def _modules_at(self, pid: int, path: str) -> set[ProcessModule]:
        """The builds that the path may mean. Two are enough to show that it is ambiguous."""
        if own := self._mappings.get((path, pid)):
            return {own[-1].module}
        return set(islice(self._modules.get(path, ()), 2)) or {file_module(path, None)}
