"""Judges the candidate builds of one module by the addresses of one report, profile or core."""

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from indexer.base.text import path_text
from indexer.tables.probes.model import BuildFindings
from symserver.process.batcher import AddressBasis, Batcher, CodeAddress
from symserver.process.candidates import Candidates, describe_build, list_some
from symserver.process.file_layout import NOT_MAPPED, Mapped
from symserver.process.mapping_evidence import OTHER_MAPPING, MappingEvidence, moved_builds
from symserver.process.model import Doubt, Observation
from symserver.process.weighing import Verdict, survivors, weigh
from symserver.wire.identification import BuildEvidence, RuledOutBuild
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider

_RULED_OUT_LISTED = 8
_MOST_NAME_LOOKUPS = 8
_AS_NAMED = "as the options say"
# A stack may end in one of these, with a return address that was written by hand and not by a call.
_STACK_ENDS = {
    *("__start_context", "__startcontext", "makecontext", "__makecontext"),
    *("runtime.goexit", "runtime.goexit.abi0", "_start", "thread_start", "clone", "__clone"),
    *("clone3", "__clone3"),
}


class Identification(NamedTuple):
    build_ids: tuple[str, ...] = ()  # those that the evidence leaves
    found_by: Literal["input", "option", "evidence"] | None = None
    note: str = ""  # tells the user how the build was found, or why none was
    candidates: tuple[NamedBuild, ...] = ()  # the builds that are left, if several are
    evidence: BuildEvidence | None = None  # None if there was nothing to weigh
    is_guess: bool = False  # the evidence is thin, or contradicts the user's choice
    has_misfits: bool = False  # then only the addresses that are vouched for may be answered
    vouched_up_to: int = -1  # see `Verdict` for these two
    proven_up_to: int = -1
    not_returns: frozenset[tuple[str | None, int]] = frozenset()  # by symbol and offset
    local_path: str | None = None  # set if the build is the file at the module's path
    mapped: Mapped = NOT_MAPPED  # how the file lay, if the builds have their code elsewhere
    contradiction: str | None = None  # how the input contradicts the user's choice
    placed_by: int | None = None  # set if only so few bare addresses show where it was loaded
    unplaced: str | None = None  # why a bare address could be given no module

    @property
    def build_id(self) -> str | None:
        return self.build_ids[0] if len(self.build_ids) == 1 else None

    @property
    def is_assumed(self) -> bool:
        """Whether a build was taken although the input did not state its id."""
        return bool(self.build_ids) and self.found_by != "input"

    @property
    def summary(self) -> str:
        return f"took build {self.build_id}, {self.note}" if self.build_id else self.note

    def contradicted(self, how: str) -> "Identification":
        """The user's choice stands, but as a guess."""
        note = f"{_AS_NAMED}, but the input contradicts that: {how}"
        return self._replace(note=note, is_guess=True, contradiction=how)


class Judge:
    def __init__(
        self,
        symbolizer: SymbolProvider,
        path: str,
        candidates: Candidates,
        mappings: MappingEvidence,
        *,
        is_chosen: bool,
    ) -> None:
        """There must be a candidate. `is_chosen` says that the user has named them."""
        self._symbolizer = symbolizer
        self._path = path
        self._candidates = candidates
        self._builds = candidates.builds
        self._mappings = mappings
        self._is_dictated = is_chosen and len(self._builds) == 1

    def judge(self, sample: list[Observation]) -> Identification:
        """Tries again with moved offsets for the candidates that have their code elsewhere."""
        found = self._judge(sample)
        if found.build_ids and not found.is_guess:
            return found
        for moved in moved_builds(self._symbolizer, self._path, self._candidates, sample):
            again = self._judge(moved.sample)
            has_rivals = again.is_guess and not moved.build_ids.issuperset(found.build_ids)
            if again.build_ids and moved.build_ids.issuperset(again.build_ids) and not has_rivals:
                return again._replace(
                    vouched_up_to=moved.back(again.vouched_up_to),
                    proven_up_to=moved.back(again.proven_up_to),
                    not_returns=frozenset(
                        (symbol, at if symbol else moved.back(at))
                        for symbol, at in again.not_returns
                    ),
                    mapped=moved.mapped,
                )
        return found

    def _judge(self, sample: list[Observation]) -> Identification:
        builds, found = self._builds, self._candidates.findings(sample)
        verdicts = self._verdicts(sample, found)
        left = [0] if self._is_dictated else survivors(verdicts)
        ruled_out = [
            RuledOutBuild(builds[n], verdicts[n].failure or "another build fits far better")
            for n in sorted(set(range(len(builds))).difference(left))
        ]
        # A stripped copy is no rival of the file that it was made from, which has more to say.
        left_ids = {builds[n].build_id for n in left}
        left = [n for n in left if builds[n].stripped_from not in left_ids]
        evidence = BuildEvidence(
            addresses=len(sample),
            fitting=min((verdicts[n].fits for n in left), default=0),
            misfitting=max((len(verdicts[n].misfits) for n in left), default=0),
            builds_checked=len(builds),
            ruled_out=ruled_out[:_RULED_OUT_LISTED],
            unchecked=next(filter(None, (found[n].hint for n in left)), None),
        )
        if not left:
            listed = list_some([f"{describe_build(r.build)}: {r.reason}" for r in ruled_out])
            note = f"the release that ran is not stored: index it. Ruled out ({listed})"
            return Identification(note=note, evidence=evidence)
        return self._conclude([builds[n] for n in left], [verdicts[n] for n in left], evidence)

    def _verdicts(self, sample: list[Observation], found: Sequence[BuildFindings]) -> list[Verdict]:
        verdicts = [weigh(sample, each.findings) for each in found]
        if not any(not v.misfits and v.proves(1) for v in verdicts):
            self._excuse_stack_ends(sample, found, verdicts)
        for n in self._mappings.misfits(self._path, self._builds):
            verdicts[n] = verdicts[n]._replace(ruled_out=OTHER_MAPPING, failure=OTHER_MAPPING)
        return verdicts

    def _conclude(
        self, left: list[NamedBuild], verdicts: list[Verdict], evidence: BuildEvidence
    ) -> Identification:
        """Takes the builds that are left, and the verdict on each."""
        build, verdict = left[0], verdicts[0]
        not_returns = frozenset.intersection(*(each.not_returns for each in verdicts))
        identification = Identification(
            tuple(each.build_id for each in left),
            "option" if self._is_dictated else "evidence",
            evidence=evidence,
            has_misfits=evidence.misfitting > 0 and not self._is_dictated,
            vouched_up_to=min(each.vouched_up_to for each in verdicts),
            proven_up_to=min(each.proven_up_to for each in verdicts),
            not_returns=frozenset(
                (seen.symbol, seen.offset) for seen in not_returns if not verdict.ruled_out
            ),
        )
        if len(left) > 1:
            note = (
                f"no build-id, and {len(left)} builds fit, so only what they agree on is answered"
                f" ({list_some(list(map(describe_build, left)))}): {how_to_choose(self._path)}"
            )
            return identification._replace(note=note, candidates=tuple(left), is_guess=True)
        if self._is_dictated:
            if verdict.ruled_out:
                return identification.contradicted(verdict.ruled_out)
            return identification._replace(note=_AS_NAMED)
        # A build at the very path has only the others at that path for rivals.
        is_proven = verdict.proves(sum(each.exact or not build.exact for each in self._builds))
        is_local = build.build_id == self._candidates.local_id
        return identification._replace(
            note=f"{_source(self._candidates, build)}: {_support(evidence, is_proven)}",
            is_guess=not is_proven,
            local_path=path_text(self._path) if is_local else None,
        )

    def _excuse_stack_ends(
        self,
        sample: list[Observation],
        found: Sequence[BuildFindings],
        verdicts: list[Verdict],
    ) -> None:
        """Judges a build again if the end of a stack misfits only because it is no true return."""
        suspects = [
            (n, ends)
            for n, verdict in enumerate(verdicts)
            if (ends := [seen for seen in verdict.misfits if seen.is_outermost])
            and len(verdict.misfits) - len(ends) < 2
        ]
        suspects.sort(key=lambda suspect: -verdicts[suspect[0]].fits)
        batcher = Batcher(self._symbolizer)
        for n, ends in suspects[:_MOST_NAME_LOOKUPS]:
            excused = {
                seen for seen in ends if _ends_stacks(batcher, self._builds[n].build_id, seen)
            }
            again = [replace(s, doubt=Doubt.NO_RETURN) if s in excused else s for s in sample]
            verdict = weigh(again, found[n].findings)
            ends_at = [seen.offset for seen in excused]
            verdicts[n] = verdict._replace(
                vouched_up_to=max([verdict.vouched_up_to, *ends_at]),
                proven_up_to=max([verdict.proven_up_to, *ends_at]),
            )


def _ends_stacks(batcher: Batcher, build_id: str, seen: Observation) -> bool:
    if seen.symbol:
        return seen.symbol in _STACK_ENDS
    is_stepped_back = seen.is_stepped_back and not seen.is_return
    # Only AArch64 is stepped back by more than a byte, and then by a whole instruction.
    steps = (1, 4) if is_stepped_back else (0,)
    basis = AddressBasis(build_id, seen.kind)
    symbols = (batcher[CodeAddress(basis, seen.offset + step)].result.symbol for step in steps)
    return any(symbol and symbol.name in _STACK_ENDS for symbol in symbols)


def how_to_choose(path: str) -> str:
    return f"give --module {path_text(os.path.basename(path))}=BUILD-ID, or a version or package"


def _source(candidates: Candidates, build: NamedBuild) -> str:
    release = f" ({build.package} {build.version})" if build.package else ""
    if build.build_id == candidates.local_id:
        return f"from the file at that path{release}"
    if len(candidates.builds) > 1:
        return f"the one that fits of {len(candidates.builds)} with that name{release}"
    what = "path" if build.exact else "name"
    return f"the only one in the store with that {what}{release or f' ({build.file})'}"


def _support(evidence: BuildEvidence, is_proven: bool) -> str:
    count = f"{evidence.fitting} of {evidence.addresses} addresses could be shown to fit it"
    if evidence.misfitting:
        count += f", and {evidence.misfitting} did not fit"
    if is_proven:
        return count
    return f"a guess, since {count}" + (f" ({evidence.unchecked})" if evidence.unchecked else "")
