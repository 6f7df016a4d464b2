"""Names each distinct address of a profile, once."""

import dataclasses
from collections import defaultdict
from typing import NamedTuple

from indexer.base.text import path_text
from indexer.elf.kallsyms import Kallsyms
from symserver.process.agreement import agreed_answer, first_addresses
from symserver.process.batcher import AddressAnswer, AddressBasis, Batcher, CodeAddress
from symserver.process.coverage import Coverage
from symserver.process.file_layout import NOT_MAPPED, Mapped
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.process.kernel import KernelModuleSymbolizer, KernelSymbolizer
from symserver.process.model import VDSO, Observation, ProcessModule
from symserver.process.outcomes import OutcomeTally
from symserver.process.vdso import own_vdso, vdso_symbol
from symserver.profiles.jit.files import JitFiles
from symserver.profiles.model import (
    ChoiceError,
    FlagAdvice,
    Line,
    Profile,
    ProfileSite,
    without_flags,
)
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Kind

_ANSWERS_HELD = 2000
_GIVE_KALLSYMS = "Give --kallsyms with a copy of that boot's /proc/kallsyms."
_USE_THE_COMMAND = "The command symserver profile can name these from {}."
_UNNAMED_JIT_CODE = FlagAdvice.of(
    "code made at run time: give its JIT's --perf-map or --jitdump.",
    "code made at run time. " + _USE_THE_COMMAND.format("the JIT's perf map or jitdump"),
)
_UNIDENTIFIED = "it is not known which build ran."
_UNPLACED = "a run-time address without its mapping: use perf script --show-mmap-events."


class _Naming(NamedTuple):
    """The part of an answer that a profile needs. Whole answers would take far more memory."""

    lines: tuple[Line, ...] = ()
    reason: str | None = None
    symbol_offset: int | None = None
    unavailable: str | None = None  # why nothing could be looked up in the build


@dataclasses.dataclass
class ProfileNames:
    lines: list[tuple[Line, ...]]  # for each site, innermost first; empty if it is unresolved
    build_ids: dict[ProcessModule, str]
    coverage: Coverage


@dataclasses.dataclass
class ProfileResolver:
    symbolizer: SymbolProvider
    finder: BuildFinder
    kallsyms: Kallsyms | None = None
    jit_files: JitFiles | None = None
    outcomes: OutcomeTally = dataclasses.field(default_factory=OutcomeTally, init=False)

    def resolve(self, profile: Profile, *, keeps_stated_names: bool) -> ProfileNames:
        names = ProfileNames([site.stated for site in profile.sites], {}, Coverage())
        by_module = defaultdict[ProcessModule, list[ProfileSite]](list)
        for site in profile.sites:
            if site.stated and keeps_stated_names:
                names.coverage.add(site.module.path, None, is_kernel=site.module.is_kernel)
            else:
                by_module[site.module].append(site)
        self.finder.mappings.add(profile.mappings, is_first_hand=False)
        for module, sites in by_module.items():
            addresses = sorted({site.address for site in sites})
            evidence = list(map(profile.observation, sites))
            unsought = self._why_no_build_is_sought(module)
            build = Identification(note=unsought) if unsought else self._identify(module, evidence)
            named = self._name(module, build, addresses, profile.mapped.get(module, NOT_MAPPED))
            namings = dict(zip(addresses, named, strict=True))
            if not module.build_id and _is_another_build(_offset_pairs(sites, namings)):
                misfit = (
                    f"build {build.build_id or ''} has its functions elsewhere than the"
                    " profile says, so it is not the one that ran"
                )
                note = FlagAdvice.of(f"{misfit}: give --module.", f"{misfit}.")
                profile.notes.append(FlagAdvice.of(f"{path_text(module.path)}: {note}", ""))
                namings = dict.fromkeys(addresses, _Naming(reason=note))
                build = build.contradicted(misfit)
            elif build.build_id:
                names.build_ids[module] = build.build_id
            # The vDSO is named from the running kernel, so nobody has to store or choose its build.
            if not unsought and module.path != VDSO:
                self.outcomes.add(module.path, build).unavailable = named[0].unavailable
            for site in sites:
                naming = namings[site.address]
                lines = names.lines[profile.sites[site]] = naming.lines or site.stated
                reason = None if lines else naming.reason
                if site.stated and not naming.lines and profile.has_unchecked_names:
                    reason = _with_perfs_names(naming.reason or "")
                names.coverage.add(module.path, reason, is_kernel=module.is_kernel)
        return names

    def _why_no_build_is_sought(self, module: ProcessModule) -> str | None:
        """Gives a reason if the module's addresses could not be looked up in any build."""
        if module.kind == "opaque":
            return module.reason
        if module.kind == "jit":
            return _UNNAMED_JIT_CODE
        if module.is_kernel and not (module.base or (self.kallsyms and module.kind == "kernel")):
            return "the profile does not say where this code was loaded."
        if module.path == VDSO and not module.is_kernel and not module.build_id:
            return "the profile has no build-id for the vDSO."
        return None

    def _identify(self, module: ProcessModule, evidence: list[Observation]) -> Identification:
        build = self.finder.identify(module, evidence)
        return build._replace(note=FlagAdvice.of(build.note, _UNIDENTIFIED))

    def _name(
        self, module: ProcessModule, build: Identification, addresses: list[int], mapped: Mapped
    ) -> list[_Naming]:
        if module.is_kernel:
            return self._name_in_kernel(module, build, addresses)
        if module.kind == "jit" and self.jit_files:
            found = self.jit_files.names(module, addresses)
            if found is not None:
                return [
                    _Naming((name,)) if isinstance(name, Line) else _Naming(reason=name)
                    for name in map(found.__getitem__, addresses)
                ]
        if not build.build_ids:
            return [_Naming(reason=build.note)] * len(addresses)
        if module.path == VDSO and (vdso := own_vdso()) and vdso.build_id == build.build_id:
            reason = "the vDSO names only the functions that it exports."
            symbols = (vdso_symbol(vdso.image, address) for address in addresses)
            return [_named(symbol.name if symbol else None, reason) for symbol in symbols]
        if module.kind == "file":
            return self._ask_builds(build, "file_offset", addresses, mapped)
        if module.kind == "linked":
            return self._ask_builds(build, "virtual", addresses)
        # Without its mapping, only code that runs at the addresses in its file can be named.
        namings = self._ask_builds(build, "virtual", addresses)
        return [each if each.lines else _Naming(reason=_UNPLACED) for each in namings]

    def _ask_builds(
        self, build: Identification, kind: Kind, addresses: list[int], mapped: Mapped = NOT_MAPPED
    ) -> list[_Naming]:
        basis = AddressBasis(build.build_ids[0], kind, mapped=mapped or build.mapped)
        if not build.is_assumed:
            return _ask(self.symbolizer, basis, addresses)
        namings = []
        for start in range(0, len(addresses), _ANSWERS_HELD):
            batcher = Batcher(self.symbolizer)
            some = [CodeAddress(basis, at) for at in addresses[start : start + _ANSWERS_HELD]]
            batcher.fetch(each for address in some for each in first_addresses(build, address))
            namings += [_naming(agreed_answer(batcher, build, address)) for address in some]
        return namings

    def _name_in_kernel(
        self, module: ProcessModule, build: Identification, addresses: list[int]
    ) -> list[_Naming]:
        self._check_boot(module)
        namings = [_Naming(reason=build.note)] * len(addresses)
        if build.build_id and module.base:
            placed = AddressBasis(build.build_id, "runtime", module.base, module.anchor)
            builds = self.symbolizer
            if module.kind == "kernel_module":
                builds = KernelModuleSymbolizer(module.base, self.kallsyms, builds)
            namings = _ask(builds, placed, addresses)
        if self.kallsyms is None:
            return [each._replace(reason=_needing_kallsyms(each.reason or "")) for each in namings]
        # If the profile does not say where the build was loaded, kallsyms places it.
        unplaced = AddressBasis("" if module.base else build.build_id or "", "virtual")
        listed = _ask(KernelSymbolizer(self.kallsyms, self.symbolizer), unplaced, addresses)
        return [ours if ours.lines else other for ours, other in zip(namings, listed, strict=True)]

    def _check_boot(self, module: ProcessModule) -> None:
        listed = self.kallsyms.address_of(module.anchor) if self.kallsyms else None
        if listed and module.base and listed != module.base:
            raise ChoiceError(
                f"--kallsyms is from another boot: it has {module.anchor} at {listed:#x},"
                f" and the profile has it at {module.base:#x}"
            )


def _with_perfs_names(reason: str) -> str:
    kept = "perf's names are kept, unchecked: "
    return FlagAdvice.of(kept + reason, kept + without_flags(reason))


def _needing_kallsyms(reason: str) -> str:
    elsewhere = _USE_THE_COMMAND.format("a copy of that boot's /proc/kallsyms")
    return FlagAdvice.of(f"{reason} {_GIVE_KALLSYMS}", f"{without_flags(reason)} {elsewhere}")


def _named(function: str | None, reason: str) -> _Naming:
    return _Naming((Line(function),)) if function else _Naming(reason=reason)


def _offset_pairs(sites: list[ProfileSite], namings: dict[int, _Naming]) -> list[tuple[int, int]]:
    """For each site, its offset from its function as the input states it and as the build does."""
    return [
        (site.stated_offset, ours.symbol_offset)
        for site in sites
        if site.stated and site.stated_offset is not None and site.stated_offset >= 0
        if (ours := namings[site.address]).symbol_offset is not None
        if "@plt" not in site.stated[-1].function + ours.lines[-1].function
    ]


def _is_another_build(offsets: list[tuple[int, int]]) -> bool:
    """perf also counts from labels inside functions, so a few differ even in the right build."""
    return sum(stated != ours for stated, ours in offsets) * 10 > len(offsets)


def _ask(symbolizer: SymbolProvider, basis: AddressBasis, addresses: list[int]) -> list[_Naming]:
    answers = Batcher(symbolizer).stream(CodeAddress(basis, address) for address in addresses)
    return [_naming(answer) for _, answer in answers]


def _naming(answer: AddressAnswer) -> _Naming:
    result, reason, build_hint = answer
    if reason and "module_unavailable" in result.reasons:
        return _Naming(reason=reason, unavailable=build_hint)
    if reason and {"ambiguous_build", "build_mismatch"}.intersection(result.reasons):
        return _Naming(reason=FlagAdvice.of(reason, _UNIDENTIFIED))
    if reason:
        return _Naming(reason=reason)
    lines = tuple(
        Line(
            f.function or "[unknown]",
            f.linkage_name or "",
            f.file or "",
            f.line or 0,
            f.column or 0,
        )
        for f in result.frames
    )
    return _Naming(lines, None, result.symbol.offset if result.symbol else None)
