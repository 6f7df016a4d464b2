"""Turns the frames of crash text into evidence, and has each report's modules identified."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest

from msgspec.structs import replace

from indexer.tables.probes.model import PAGE_SIZE
from symserver.process.candidates import distinct_sample
from symserver.process.file_layout import NOT_MAPPED
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.process.model import Doubt, Observation, ProcessModule
from symserver.text import signals
from symserver.text.frame_line import FrameLine
from symserver.text.report_choices import ReportChoices
from symserver.text.reports import Report, Stack

_OPEN_MODULES_KEPT = 256  # of the latest reports, whose next frames may come in a later batch
_HIGH_ADDRESS = 1 << 32
_NOT_SOUGHT = Identification()


@dataclass(slots=True)
class _ReportModule:
    """A module in one report, with what the frames of one batch say about it."""

    module: ProcessModule
    finder: BuildFinder  # the input's own, unless a build is named for this report
    earlier: list[Observation]  # from earlier batches
    observed: list[Observation] = field(default_factory=list)  # as each frame is by itself
    doubted: list[Observation] = field(default_factory=list)  # in view of the frame before it
    # The doubt of the next frame, for each that some candidate shows to be what it is.
    implied: dict[Observation, Doubt] = field(default_factory=dict)
    build: Identification = _NOT_SOUGHT


# A module with a stated build-id needs no evidence, so all reports share one entry for it.
_Key = tuple[Report | None, ProcessModule]


class ReportIdentifier:
    """Judges each report by itself. In a log that is followed, by all of it that has arrived."""

    def __init__(self, finder: BuildFinder, choices: ReportChoices) -> None:
        self._finder = finder
        self._choices = choices
        self._earlier: dict[_Key, list[Observation]] = {}
        self._stack: Stack | None = None  # of the previous frame
        self._next_doubt = Doubt.NONE  # what the previous frame implies for the one after it

    def identify(self, lines: Sequence[FrameLine]) -> list[Identification]:
        """Gives each line its build."""
        self._choices.read(lines)
        modules, owners = self._modules_of(lines)
        sought = {key: each for key, each in modules.items() if not each.module.build_id}
        observations = _observe(lines, owners)
        self._check(sought.values())
        self._add_doubts(lines, owners, observations)
        for (_, as_stated), each in modules.items():
            each.build = each.finder.identify(each.module, each.earlier + each.doubted)
            if each.finder is not self._finder:
                each.build = self._choices.reconcile(as_stated.path, each.build, as_stated.build_id)
        latest = islice(reversed(sought.items()), _OPEN_MODULES_KEPT)
        kept = {key: distinct_sample(each.earlier + each.doubted) for key, each in latest}
        older = (each for each in self._earlier.items() if each[0] not in kept)
        self._earlier = kept | dict(islice(older, _OPEN_MODULES_KEPT - len(kept)))
        return [owner.build if owner else _NOT_SOUGHT for owner in owners]

    def _check(self, sought: Iterable[_ReportModule]) -> None:
        """Has the candidates tested against the frames, which shows what each frame implies."""
        by_finder: dict[BuildFinder, list[_ReportModule]] = {self._finder: []}
        for each in sought:
            by_finder.setdefault(each.finder, []).append(each)
        implications = functools.cache(_implications)  # a crash may recur
        for finder, modules in by_finder.items():
            evidence = [(each.module, (*each.earlier, *each.observed)) for each in modules]
            finder.check_ahead(evidence)
            for each, (module, observed) in zip(modules, evidence, strict=True):
                each.implied = implications(finder, module.path, observed)

    def _modules_of(
        self, lines: Sequence[FrameLine]
    ) -> tuple[dict[_Key, _ReportModule], list[_ReportModule | None]]:
        """Gives the modules, and for each line the one that holds its frame."""
        modules: dict[_Key, _ReportModule] = {}
        owners: list[_ReportModule | None] = []
        owner = previous = None
        for line in lines:
            site = line.site
            if site.kind == "runtime":
                owners.append(None)
                continue
            if (named := (site.stack, site.module, site.build_id, site.is_kernel)) != previous:
                module, previous = line.module(), named
                finder = self._choices.finder_for(site.report, module.path)
                key = None if module.build_id and not finder else site.report, module
                if (owner := modules.get(key)) is None:
                    module = module._replace(build_id=None) if finder else module
                    earlier = self._earlier.get(key, [])
                    owner = modules[key] = _ReportModule(module, finder or self._finder, earlier)
            owners.append(owner)
        return modules, owners

    def _add_doubts(
        self,
        lines: Sequence[FrameLine],
        owners: Sequence[_ReportModule | None],
        observations: Sequence[Observation | None],
    ) -> None:
        """Notes the frames that a signal may have interrupted, which depends on the one before."""

        def doubt_after(n: int) -> Doubt:
            if n < 0:
                return self._next_doubt
            owner, seen = owners[n], observations[n]
            shown = owner.implied.get(seen) if owner and seen else None
            return signals.doubt_after(lines[n].site) if shown is None else shown

        for n, (line, owner, seen) in enumerate(zip(lines, owners, observations, strict=True)):
            site = line.site
            if owner and seen:
                if site.stack is not self._stack:
                    doubt = Doubt.MAYBE_NO_RETURN  # the handler and the trampoline may be left out
                else:
                    doubt = Doubt.LIKELY_NO_RETURN if line.follows_gap else doubt_after(n - 1)
                is_open = doubt and not seen.doubt and not (site.is_kernel or site.is_caller)
                owner.doubted.append(replace(seen, doubt=doubt) if is_open else seen)
            self._stack = site.stack
        self._next_doubt = doubt_after(len(lines) - 1)


def _implications(
    finder: BuildFinder, path: str, evidence: Sequence[Observation]
) -> dict[Observation, Doubt]:
    sample = distinct_sample(evidence)
    implied = {}
    for build in finder.candidates(path).findings(sample):
        for seen, found in zip(sample, build.findings, strict=True):
            if found.is_trampoline:
                implied[seen] = Doubt.NO_RETURN
            elif found.follows_call and seen not in implied:
                implied[seen] = Doubt.NONE
    return implied


def _observe(
    lines: Sequence[FrameLine], owners: Sequence[_ReportModule | None]
) -> list[Observation | None]:
    """Gives an observation for each frame whose build is sought, and adds it to its module."""
    observations = []
    for line, owner, following in zip_longest(lines, owners, lines[1:]):
        seen = None
        if owner and not owner.module.build_id:
            is_outermost = following is None or following.site.stack is not line.site.stack
            owner.observed.append(seen := _observation(line, is_outermost=is_outermost))
        observations.append(seen)
    return observations


def _observation(line: FrameLine, *, is_outermost: bool) -> Observation:
    site = line.site
    if site.is_kernel:
        # A `?` frame is no caller, but its name and size come from the kernel as any other's do.
        doubt = Doubt.LIKELY_NO_RETURN if site.is_unreliable else Doubt.NONE
        place = site.kind, site.offset, site.is_return, site.symbol, site.size, site.address
        return Observation(*place, doubt=doubt)
    if site.mapping_size is not None:
        return Observation("runtime", site.offset)  # no build can place it by its offset alone
    if site.is_doubtful:
        return Observation(site.kind, site.offset, True, site.symbol, doubt=Doubt.MAYBE_MISREAD)
    doubt, is_stepped_back = Doubt.NONE, site.is_stepped_back
    if line.form.name == "perf":
        # The text does not say whether perf walked frame pointers, or unwound and stepped back.
        doubt, is_stepped_back = Doubt.MAYBE_GARBAGE, site.is_return
    elif site.is_unreliable:
        doubt = Doubt.MAYBE_GARBAGE
    elif not site.is_return and not is_stepped_back:
        # Unless a signal stopped the program here, a sanitizer's first frame is stepped back too.
        doubt, is_stepped_back = Doubt.LIKELY_NO_RETURN, line.form.name == "sanitizer"
    address = site.address if site.symbol else None
    if address is not None and address >= _HIGH_ADDRESS:
        # Only the place in the page tells, and without the rest a crash that recurs looks the same.
        address = _HIGH_ADDRESS + address % PAGE_SIZE
    return Observation(
        site.kind,
        site.offset,
        site.is_return,
        site.symbol,
        site.size,
        address,
        site.printed.stated_name if site.printed else None,
        is_stepped_back=is_stepped_back,
        doubt=doubt,
        is_outermost=is_outermost,
        mapped=site.mapped if site.kind == "file_offset" else NOT_MAPPED,
    )
