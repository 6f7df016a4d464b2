"""Decides which build a module is. Crash text, profiles and cores all ask `BuildFinder`."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from indexer.base.text import path_text
from indexer.tables.probes.model import BuildFindings
from symserver.process import choices
from symserver.process.batcher import AddressBasis, Batcher, CodeAddress
from symserver.process.candidates import (
    Candidates,
    describe_build,
    distinct_sample,
    is_stated,
    list_some,
)
from symserver.process.file_layout import NOT_MAPPED, Mapped
from symserver.process.mapping_evidence import OTHER_MAPPING, MappingEvidence, moved_builds
from symserver.process.model import Doubt, Observation, ProcessModule
from symserver.process.weighing import Verdict, survivors, weigh
from symserver.wire.named_builds import NamedBuild
from symserver.wire.offers import ReleaseAnswer
from symserver.wire.provider import SymbolProvider
from symserver.wire.traces import BuildEvidence, RuledOutBuild

_SECONDS_REMEMBERED = 5  # new builds may arrive while a log is followed
_RULED_OUT_LISTED = 8
_MOST_NAME_LOOKUPS = 8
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

    @property
    def build_id(self) -> str | None:
        return self.build_ids[0] if len(self.build_ids) == 1 else None

    @property
    def is_assumed(self) -> bool:
        """Whether a build was taken although the input did not state its id."""
        return bool(self.build_ids) and self.found_by != "input"


class BuildFinder:
    def __init__(
        self, symbolizer: SymbolProvider, given: Mapping[str, str], *, may_open_files: bool
    ) -> None:
        """`given` is what `choices.parse_given_builds` returns.

        The server turns `may_open_files` off, because the paths come from its clients.
        """
        self._symbolizer = symbolizer
        self._choices = choices.Choices(symbolizer, given, may_open_files=may_open_files)
        self.recorded = self._choices.recorded  # readers add what their input shows of its files
        self.may_open_files = may_open_files
        self._seen: set[str] = set()
        self.mappings = MappingEvidence()  # readers add to it before they ask about a module
        self._candidates: dict[str, tuple[Candidates, bool]] = {}
        self._judged: dict[tuple[str, tuple[Observation, ...]], Identification] = {}
        self._stated: dict[tuple[str, str], ReleaseAnswer] = {}  # by path and stated release
        self._forget_at = 0.0
        self._notes: dict[tuple[str, tuple[str, ...], bool], str] = {}

    def check_ahead(self, reports: Iterable[tuple[ProcessModule, Sequence[Observation]]]) -> None:
        """Gathers what `identify` will need for many reports, in one request for each module."""
        if time.monotonic() > self._forget_at:
            self._candidates.clear()
            self._judged.clear()
            self._stated.clear()
            self._choices.forget_misses()
            self._forget_at = time.monotonic() + _SECONDS_REMEMBERED
        by_path = defaultdict[str, dict[tuple[Observation, ...], None]](dict)
        for module, evidence in reports:
            if not module.build_id:
                self._fetch_stated_release(module)
                by_path[module.path][tuple(evidence)] = None
        for path, distinct in by_path.items():
            self.candidates(path).check(map(distinct_sample, distinct))

    def identify(self, module: ProcessModule, evidence: Sequence[Observation]) -> Identification:
        """`evidence` is what one report, profile or core says about addresses in the module."""
        self._seen.add(module.path)
        if module.build_id:
            self._symbolizer.note_path(module.build_id, module.path)
            return Identification((module.build_id,), "input")
        self._fetch_stated_release(module)
        key = module.path, tuple(evidence)
        if (found := self._judged.get(key)) is None:
            found = self._judged[key] = self._judge_in_any_layout(
                module.path, distinct_sample(evidence)
            )
            if found.build_ids:
                taken = f"took build {found.build_id}, " if found.build_id else ""
                outcome = module.path, found.build_ids, found.is_guess
                self._notes.setdefault(outcome, f"{path_text(module.path)}: {taken}{found.note}")
        return found

    def likeliest(self, path: str, stack_words: Iterable[Observation]) -> str | None:
        """Picks a build to unwind with, before any frame is known. `identify` must confirm it.

        Many of the words on a stack that point into code are return addresses.
        """
        candidates = self.candidates(path)
        if len(candidates.builds) < 2:
            return next((build.build_id for build in candidates.builds), None)
        sample = distinct_sample(stack_words)
        misfits = self.mappings.misfits(path, candidates.builds)
        pairs = zip(candidates.builds, candidates.findings(sample), strict=True)
        ranks = {
            build.build_id: (
                *(n not in misfits, weigh(sample, found.findings).weight),
                *(not build.stripped_from, build.exact),
            )
            for n, (build, found) in enumerate(pairs)
        }
        return max(ranks, key=ranks.__getitem__)

    def candidates(self, path: str) -> Candidates:
        if path not in self._candidates:
            self._candidates[path] = self._choices.candidates(path)
        return self._candidates[path][0]

    def given_for(self, path: str) -> str | None:
        return self._choices.given_for(path)

    def notes(self) -> Iterator[str]:
        yield from self.notes_on_input()
        yield from self._symbolizer.notes()

    def notes_on_input(self) -> Iterator[str]:
        """Says which builds were taken for each module whose id the input did not state."""
        for name in self._choices.unused(self._seen):
            yield f"{path_text(name)}: no module of that name is in the input"
        yield from self._notes.values()
        for path, objection in self._choices.refused_files.items():
            if path in self._seen:
                yield (
                    f"{path_text(path)}: the file at that path was not used, since {objection}."
                    f" If it is the same build, give --module {path_text(os.path.basename(path))}"
                    f"={path_text(path)}"
                )

    def _fetch_stated_release(self, module: ProcessModule) -> None:
        """Its builds only join the candidates. The addresses still decide which one ran."""
        path = module.path
        if not module.release or (path, module.release) in self._stated or self.given_for(path):
            return
        is_stored = any(is_stated(build, module.release) for build in self.candidates(path).builds)
        answer = ReleaseAnswer() if is_stored else self._choices.fetch(path, module.release)
        self._stated[path, module.release] = answer
        if answer.fetched:
            self._candidates.pop(path, None)
            self._judged = {key: each for key, each in self._judged.items() if key[0] != path}

    def _offers(self, path: str) -> str:
        """What to add to a note that says that the build is not stored."""
        answers = [answer for (each, _), answer in self._stated.items() if each == path]
        answer = answers[-1] if answers else self._choices.fetch(path, "")
        advice = f". A repository may have it, but failed ({answer.error})" if answer.error else ""
        if answer.offered:
            name = path_text(os.path.basename(path))
            advice += (
                f". Repositories offer {choices.list_offers(answer)}:"
                f" to fetch one, give --module {name}=PACKAGE=VERSION"
            )
        return advice

    def _judge_in_any_layout(self, path: str, sample: list[Observation]) -> Identification:
        """Tries again with moved offsets for the candidates that have their code elsewhere."""
        found = self._judge(path, sample)
        if found.build_ids and not found.is_guess:
            return found
        for moved in moved_builds(self._symbolizer, path, self.candidates(path), sample):
            again = self._judge(path, moved.sample)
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

    def _judge(self, path: str, sample: list[Observation]) -> Identification:
        candidates = self.candidates(path)
        builds, is_chosen = candidates.builds, self._candidates[path][1]
        if not builds:
            # Storing a file that is known not to have run would only lead to wrong names.
            is_refused = path in self._choices.refused_files or path in self.recorded.objections
            advice = _fix(path) if is_refused else _advice(path)
            lack = self.recorded.id_notes.get(path, "no build-id, and no stored file has that name")
            note = f"{lack}: {advice}"
            return Identification(note=note + self._offers(path))
        found = candidates.findings(sample)
        verdicts = [weigh(sample, each.findings) for each in found]
        if not any(v.proves(1) and not v.misfits for v in verdicts):
            self._excuse_stack_ends(builds, sample, found, verdicts)
        for n in self.mappings.misfits(path, builds):
            verdicts[n] = verdicts[n]._replace(ruled_out=OTHER_MAPPING, failure=OTHER_MAPPING)
        is_dictated = is_chosen and len(builds) == 1
        left = [0] if is_dictated else survivors(verdicts)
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
            return Identification(note=note + self._offers(path), evidence=evidence)
        identification = Identification(
            tuple(builds[n].build_id for n in left),
            "option" if is_dictated else "evidence",
            evidence=evidence,
            has_misfits=evidence.misfitting > 0 and not is_dictated,
            vouched_up_to=min(verdicts[n].vouched_up_to for n in left),
            proven_up_to=min(verdicts[n].proven_up_to for n in left),
            not_returns=frozenset(
                (seen.symbol, seen.offset)
                for seen in frozenset.intersection(*(verdicts[n].not_returns for n in left))
                if not verdicts[left[0]].ruled_out
            ),
        )
        if len(left) > 1:
            fitting = tuple(builds[n] for n in left)
            note = (
                f"no build-id, and {len(left)} builds fit, so only what they agree on is answered"
                f" ({list_some(list(map(describe_build, fitting)))}): {_fix(path)}"
            )
            return identification._replace(note=note, candidates=fitting, is_guess=True)
        build, verdict = builds[left[0]], verdicts[left[0]]
        if is_dictated:
            doubt = f", but the input contradicts that: {verdict.ruled_out}"
            note = "as the options say" + (doubt if verdict.ruled_out else "")
            return identification._replace(note=note, is_guess=bool(verdict.ruled_out))
        # A build at the very path has only the others at that path for rivals.
        is_proven = verdict.proves(sum(b.exact for b in builds) if build.exact else len(builds))
        return identification._replace(
            note=f"{_source(candidates, build)}: {_support(evidence, is_proven)}",
            is_guess=not is_proven,
            local_path=path_text(path) if build.build_id == candidates.local_id else None,
        )

    def _excuse_stack_ends(
        self,
        builds: Sequence[NamedBuild],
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
            excused = {seen for seen in ends if _ends_stacks(batcher, builds[n].build_id, seen)}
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


def _fix(path: str) -> str:
    return f"give --module {path_text(os.path.basename(path))}=BUILD-ID, or a version or package"


def _advice(path: str) -> str:
    """A name without a directory, such as a kernel module's, is not a file that one could store."""
    if not path.startswith("/"):
        return _fix(path)
    quoted = shlex.quote(path_text(path.removesuffix(" (deleted)")))
    return f"run `symserver index {quoted}` (`upload` for a server), or {_fix(path)}"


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
