"""Decides which build a module is. Crash text, profiles and cores all ask `BuildFinder`."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from indexer.base.text import path_text
from symserver.local_files.recorded_files import DELETED_SUFFIX
from symserver.process import choices
from symserver.process.candidates import Candidates, distinct_sample, is_stated
from symserver.process.judging import Identification, Judge, how_to_choose
from symserver.process.mapping_evidence import MappingEvidence
from symserver.process.model import Observation, ProcessModule
from symserver.process.weighing import weigh
from symserver.wire.inventory.offers import ReleaseAnswer
from symserver.wire.provider import SymbolProvider

_SECONDS_REMEMBERED = 5  # new builds may arrive while a log is followed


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
            found = self._judged[key] = self._judge(module.path, distinct_sample(evidence))
            if found.build_ids:
                outcome = module.path, found.build_ids, found.is_guess
                self._notes.setdefault(outcome, f"{path_text(module.path)}: {found.summary}")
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

    def offers(self, path: str) -> ReleaseAnswer:
        """What the repositories have for a module whose build is not stored."""
        answers = [answer for (each, _), answer in self._stated.items() if each == path]
        return answers[-1] if answers else self._choices.fetch(path, "")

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

    def _advice_on_offers(self, path: str) -> str:
        """What to add to a note that says that the build is not stored."""
        answer = self.offers(path)
        advice = f". A repository may have it, but failed ({answer.error})" if answer.error else ""
        if answer.offered:
            name = path_text(os.path.basename(path))
            advice += (
                f". Repositories offer {choices.list_offers(answer)}:"
                f" to fetch one, give --module {name}=PACKAGE=VERSION"
            )
        return advice

    def _judge(self, path: str, sample: list[Observation]) -> Identification:
        candidates = self.candidates(path)
        if candidates.builds:
            is_chosen = self._candidates[path][1]
            judge = Judge(self._symbolizer, path, candidates, self.mappings, is_chosen=is_chosen)
            found = judge.judge(sample)
        else:
            # Storing a file that is known not to have run would only lead to wrong names.
            is_refused = path in self._choices.refused_files or path in self.recorded.objections
            advice = how_to_choose(path) if is_refused else _advice(path)
            lack = self.recorded.id_notes.get(path, "no build-id, and no stored file has that name")
            found = Identification(note=f"{lack}: {advice}")
        if found.build_ids:
            return found
        return found._replace(note=found.note + self._advice_on_offers(path))


def _advice(path: str) -> str:
    """A name without a directory, such as a kernel module's, is not a file that one could store."""
    if not path.startswith("/"):
        return how_to_choose(path)
    quoted = shlex.quote(path_text(path.removesuffix(DELETED_SUFFIX)))
    return f"run `symserver index {quoted}` (`upload` for a server), or {how_to_choose(path)}"
