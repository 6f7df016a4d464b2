"""Names each distinct address of a profile, once."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from indexer.base.text import path_text
from indexer.elf.kallsyms import Kallsyms
from symserver.process.identification import BuildIds, Coverage, why_unresolved
from symserver.process.kernel import KernelSymbolizer
from symserver.profiles.model import VDSO, Binary, ChoiceError, Line, Profile, ProfileSite
from symserver.profiles.vdso import own_vdso
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Anchor, Module

_BATCH = 5000
_GIVE_KALLSYMS = "Give --kallsyms with a copy of that boot's /proc/kallsyms."
_UNPLACED = "a run-time address without its mapping: use perf script --show-mmap-events."

# The names for some addresses of JIT code. None if there is no map.
JitNames = Callable[[Binary, list[int]], dict[int, str] | None]


class _Answer(NamedTuple):
    lines: tuple[Line, ...] = ()
    reason: str | None = None
    symbol_offset: int | None = None


@dataclasses.dataclass
class ProfileNames:
    lines: list[tuple[Line, ...]]  # for each site, innermost first; empty if it is unresolved
    build_ids: dict[Binary, str]
    coverage: Coverage


@dataclasses.dataclass
class ProfileResolver:
    symbolizer: SymbolProvider
    build_ids: BuildIds
    kallsyms: Kallsyms | None = None
    jit_names: JitNames | None = None

    def resolve(self, profile: Profile, *, keeps_stated_names: bool) -> ProfileNames:
        names = ProfileNames([site.stated for site in profile.sites], {}, Coverage())
        by_binary = defaultdict[Binary, list[ProfileSite]](list)
        for site in profile.sites:
            if site.stated and keeps_stated_names:
                names.coverage.add(site.binary.path, None, is_kernel=site.binary.is_kernel)
            else:
                by_binary[site.binary].append(site)
        for binary, sites in by_binary.items():
            addresses = sorted({site.address for site in sites})
            answers = dict(zip(addresses, self._look_up(binary, addresses, names), strict=True))
            if not binary.build_id and _is_another_build(sites, answers):
                problem = (
                    f"build {names.build_ids.pop(binary, '')} has its functions elsewhere than the"
                    " profile says, so it is not the one that ran: give --module."
                )
                profile.notes.append(f"{path_text(binary.path)}: {problem}")
                answers = dict.fromkeys(addresses, _Answer(reason=problem))
            for site in sites:
                answer = answers[site.address]
                lines = names.lines[profile.sites[site]] = answer.lines or site.stated
                reason = None if lines else answer.reason
                names.coverage.add(binary.path, reason, is_kernel=binary.is_kernel)
        return names

    def _look_up(self, binary: Binary, addresses: list[int], names: ProfileNames) -> list[_Answer]:
        def failure(reason: str) -> list[_Answer]:
            return [_Answer(reason=reason)] * len(addresses)

        if binary.kind == "opaque":
            return failure(binary.problem)
        if binary.kind == "jit":
            found = self.jit_names(binary, addresses) if self.jit_names else None
            if found is None:
                return failure("code made at run time: give its JIT's map with --perf-map.")
            return [_named(found.get(address), "not in the JIT's map.") for address in addresses]
        if binary.is_kernel:
            return self._look_up_kernel(binary, addresses, names)
        if binary.path == VDSO:
            if (vdso := own_vdso()) and vdso.build_id == binary.build_id:
                reason = "the vDSO names only the functions that it exports."
                return [_named(vdso.function_at(address), reason) for address in addresses]
            if not binary.build_id:
                return failure("the profile has no build-id for the vDSO.")
        identity = self.build_ids.find(binary.path, binary.build_id)
        if identity.build_id is None:
            return failure(identity.note)
        names.build_ids[binary] = identity.build_id
        # Code that is not position-independent runs at the addresses in its file.
        kind: Literal["virtual", "file_offset"]
        kind = "virtual" if binary.kind == "unplaced" else "file_offset"
        answers = list(_ask(self.symbolizer, Module(identity.build_id, addresses, kind)))
        if binary.kind == "unplaced":
            return [each if each.lines else _Answer(reason=_UNPLACED) for each in answers]
        return answers

    def _look_up_kernel(
        self, binary: Binary, addresses: list[int], names: ProfileNames
    ) -> list[_Answer]:
        self._check_boot(binary)
        build_id, reason = None, "the profile does not say where this code was loaded."
        if binary.base or (self.kallsyms and binary.kind == "kernel"):
            build_id, reason, _ = self.build_ids.find(binary.path, binary.build_id)
        answers = [_Answer(reason=reason)] * len(addresses)
        if build_id:
            names.build_ids[binary] = build_id
        if build_id and binary.base:
            module = Module(build_id, addresses, "runtime")
            if binary.kind == "kernel":
                module.anchor = Anchor(binary.anchor, binary.base)
            else:
                module.sections = {".text": binary.base}
            answers = list(_ask(self.symbolizer, module))
        if self.kallsyms is None:
            return [each._replace(reason=f"{each.reason} {_GIVE_KALLSYMS}") for each in answers]
        unplaced = Module(build_id if build_id and not binary.base else "", addresses)
        named = _ask(KernelSymbolizer(self.kallsyms, self.symbolizer), unplaced)
        return [ours if ours.lines else other for ours, other in zip(answers, named, strict=True)]

    def _check_boot(self, binary: Binary) -> None:
        listed = self.kallsyms.address_of(binary.anchor) if self.kallsyms else None
        if listed and binary.base and listed != binary.base:
            raise ChoiceError(
                f"--kallsyms is from another boot: it has {binary.anchor} at {listed:#x},"
                f" and the profile has it at {binary.base:#x}"
            )


def _named(function: str | None, reason: str) -> _Answer:
    return _Answer((Line(function),)) if function else _Answer(reason=reason)


def _is_another_build(sites: list[ProfileSite], answers: dict[int, _Answer]) -> bool:
    """Whether functions start elsewhere in the build than the input's `name+offset` says."""
    agreements = [
        site.stated_offset == answer.symbol_offset
        for site in sites
        if site.stated and site.stated_offset is not None and site.stated_offset >= 0
        if (answer := answers[site.address]).symbol_offset is not None
        if "@plt" not in site.stated[-1].function + answer.lines[-1].function
    ]
    # Not all agree even for the right one: perf also counts from labels inside functions.
    return agreements.count(False) * 10 > len(agreements)


def _ask(symbolizer: SymbolProvider, module: Module) -> Iterator[_Answer]:
    addresses = module.addresses
    for first in range(0, len(addresses), _BATCH):
        module.addresses = addresses[first : first + _BATCH]
        [answer] = symbolizer.symbolize([module])
        for result in answer.results:
            if reason := why_unresolved(answer, result):
                yield _Answer(reason=reason)
                continue
            lines = tuple(
                Line(f.function or "[unknown]", f.linkage_name or "", f.file or "", f.line or 0)
                for f in result.frames
            )
            yield _Answer(lines, None, result.symbol.offset if result.symbol else None)
