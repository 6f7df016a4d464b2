"""Lists the builds that a module may be, and has them checked against what an input says."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.base.settings import REGISTRY_PREFIX
from indexer.base.text import path_text
from indexer.elf.content_id import is_content_id
from indexer.elf.file import SHT_SYMTAB
from indexer.elf.ids import read_content_id, read_ids
from indexer.elf.layout import code_mappings
from indexer.elf.local import open_elf
from indexer.tables.probes.model import BuildFindings, Finding, Probe
from symserver.process.model import Observation
from symserver.wire.crashes.probes import CheckRequest
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.provider import SymbolProvider

_MOST_CHECKED = 256  # of the distinct addresses that one report or profile has in a module
_WORTH_A_THREAD = 1000  # probes
_NAMED = 8
_LONGEST_PATH = 1024

# One address is one probe, or two if it is not known whether it was stepped back.
_Question = tuple[Probe, ...]


def local_build(path: str, stored: Sequence[NamedBuild]) -> NamedBuild | None:
    """The file at the path, as a candidate beside the stored ones."""
    with contextlib.suppress(OSError, ValueError, MalformedError):
        if "/" in path:
            with open_elf(path) as elf:
                ids = read_ids(elf) or [read_content_id(elf) or ""]
                mappings = code_mappings(elf) if is_content_id(ids[0]) else ()
                is_stripped = elf.section_of_type(SHT_SYMTAB) is None
            # Stripping changes a content id, so a stored file whose code has the very same place
            # and size is taken for the original. It must still fit the addresses to be preferred.
            originals = (b.build_id for b in stored if mappings and b.code_mappings == mappings)
            build = NamedBuild(
                *(ids[0], path_text(path), True),
                mtime=int(os.stat(path).st_mtime),
                code_mappings=mappings,
                stripped_from=next(originals, None) if is_stripped else None,
            )
            return build if ids[0] else None
    return None


def stored_builds(symbolizer: SymbolProvider, path: str) -> list[NamedBuild]:
    return symbolizer.builds_named(path[-_LONGEST_PATH:])


def is_release(build: NamedBuild, wanted: str) -> bool:
    """Whether the build is of this version or package, as a user may spell those."""
    version = build.version or ""
    versions = {version, version.partition(":")[2]} - {""}  # the epoch is often left out
    spellings = {f"{build.package}{mark}{each}" for mark in "=_-" for each in versions}
    if wanted in (*versions, *spellings, build.package):
        return True
    if any(_names_image(wanted, image) for image in build.images):
        return True
    if (build.archive or "").startswith(REGISTRY_PREFIX):
        return False  # it may be a file that a later layer of that image hides
    name = os.path.basename(wanted)
    return bool(name) and name == os.path.basename(build.archive or "")


def is_stated(build: NamedBuild, release: str) -> bool:
    """Whether the build has the version of a release that a trace states, as in
    `glibc-2.38-16.fc39.x86_64`. The name is not compared, since it may be the source package's."""
    version = re.escape((build.version or "").split(":", 1)[-1])
    return bool(version and re.search(rf"[-=:]{version}(\.[a-z]\w*)?$", release))


def _names_image(wanted: str, image: str) -> bool:
    """`wanted` may be the tag alone, or leave out the start of the image's name."""
    wanted = wanted.removeprefix(REGISTRY_PREFIX)
    return f"/{image}".endswith((f"/{wanted}", f":{wanted}"))


def describe_build(build: NamedBuild) -> str:
    """`libc6 2.36-9+deb12u4, 2024-01-23, BUILD-ID`, with a file's name if there is no package."""
    release = " ".join(filter(None, (build.package, build.version)))
    parts = [release or os.path.basename(build.archive or "") or build.file]
    if build.mtime:
        with contextlib.suppress(OverflowError, OSError, ValueError):
            parts.append(time.strftime("%Y-%m-%d", time.gmtime(build.mtime)))
    return ", ".join((*parts, build.build_id))


def list_some(descriptions: Sequence[str]) -> str:
    more = len(descriptions) - _NAMED
    return "; ".join(descriptions[:_NAMED]) + (f"; and {more} more" if more > 0 else "")


def distinct_sample(evidence: Iterable[Observation]) -> list[Observation]:
    """Each address once, since recursion only repeats itself, and no more than can be checked."""
    distinct = list(evidence)
    if len({seen.offset for seen in distinct}) < len(distinct):
        by_place: dict[tuple[object, ...], Observation] = {}
        for seen in distinct:
            place = seen.kind, seen.symbol, seen.offset, seen.is_return, seen.is_stepped_back
            if seen.doubt < by_place.setdefault(place, seen).doubt:
                by_place[place] = seen
        distinct = list(by_place.values())
    if len(distinct) <= _MOST_CHECKED:
        return distinct
    telling = [s for s in distinct if s.is_return or s.is_stepped_back or s.symbol or s.stated_name]
    ordered = sorted(telling or distinct, key=lambda seen: seen.offset, reverse=True)
    return ordered[:: -(-len(ordered) // _MOST_CHECKED)]


class _QuestionNumbers(dict[Observation, int]):
    """Gives each observation the position of its question, which is made when first needed."""

    def __init__(self) -> None:
        self.questions: list[_Question] = []
        self._positions: dict[_Question, int] = {}

    def __missing__(self, seen: Observation) -> int:
        question = _question(seen)
        self[seen] = number = self._positions.setdefault(question, len(self.questions))
        if number == len(self.questions):
            self.questions.append(question)
        return number


class Candidates:
    """The builds that one path may mean, newest first. What was found in them is remembered."""

    def __init__(
        self,
        symbolizer: SymbolProvider,
        path: str,
        stored: Sequence[NamedBuild],
        local: NamedBuild | None,
    ) -> None:
        self._symbolizer = symbolizer
        self._path = path
        self.local_id = local.build_id if local else None
        self.stored_ids = {build.build_id for build in stored}
        self.builds = [replace(b, exact=True) if b.build_id == self.local_id else b for b in stored]
        if local and local.build_id not in self.stored_ids:
            self.builds.append(local)
            self.builds.sort(key=lambda build: -(build.mtime or 0))
        self._numbers = _QuestionNumbers()
        self._number_of = self._numbers.__getitem__
        # A report is the numbers of its questions. It has the findings of the request that held it.
        self._found: dict[tuple[int, ...], list[tuple[dict[int, Finding], str | None]]] = {}

    def check(self, samples: Iterable[Sequence[Observation]]) -> None:
        """Checks many reports in one request, so that `findings` need not make one for each."""
        asked = dict.fromkeys(tuple(map(self._number_of, sample)) for sample in samples)
        if not (reports := [report for report in asked if report not in self._found]):
            return
        questions = self._numbers.questions
        probes: dict[Probe, int] = {}
        positions = {
            number: [probes.setdefault(probe, len(probes)) for probe in questions[number]]
            for number in dict.fromkeys(chain.from_iterable(reports))
        }
        flat = [[at for number in report for at in positions[number]] for report in reports]
        found = [
            ({number: _best(build.findings, at) for number, at in positions.items()}, build.hint)
            for build in self._ask(list(probes), flat)
        ]
        self._found.update(dict.fromkeys(reports, found))

    def findings(self, sample: Sequence[Observation]) -> list[BuildFindings]:
        """For each build, one finding for each address of the sample."""
        report = tuple(map(self._number_of, sample))
        if report not in self._found:
            self.check([sample])
        return [
            BuildFindings(list(map(by_number.__getitem__, report)), hint)
            for by_number, hint in self._found[report]
        ]

    def _ask(self, probes: list[Probe], reports: list[list[int]]) -> list[BuildFindings]:
        if not probes:
            return [BuildFindings([])] * len(self.builds)
        ids = [b.build_id for b in self.builds if b.build_id != self.local_id or b.has_executable]
        with contextlib.ExitStack() as stack:
            local = self._local_check(probes, stack) if self.local_id not in (None, *ids) else None
            request = CheckRequest(ids, probes, reports)
            answers = self._symbolizer.check_builds(request) if ids else []
            found = dict(zip(ids, answers, strict=True))
            if local and self.local_id:
                found[self.local_id] = local()
        return [found[build.build_id] for build in self.builds]

    def _local_check(
        self, probes: list[Probe], stack: contextlib.ExitStack
    ) -> Callable[[], BuildFindings]:
        """A long check of the file at the path begins now, and runs while the store is asked."""
        from indexer.tables.probes.local import check_file

        check = functools.partial(check_file, self._path, probes)
        if len(probes) < _WORTH_A_THREAD:
            return check
        from concurrent.futures import ThreadPoolExecutor

        return stack.enter_context(ThreadPoolExecutor(1)).submit(check).result


def _best(findings: list[Finding], positions: list[int]) -> Finding:
    first = findings[positions[0]]
    return findings[positions[-1]] if first.follows_call is not True and positions[1:] else first


def _question(seen: Observation) -> _Question:
    probe = Probe(
        seen.offset % (1 << 64),
        seen.kind,
        seen.is_return,
        symbol=seen.symbol and path_text(seen.symbol),
        size=seen.size,
        run_time_address=seen.run_time_address,
        stated_name=seen.stated_name,
    )
    if not seen.is_stepped_back:
        return (probe,)
    stepped = replace(probe, is_return=False, is_stepped_back=True)
    return (probe, stepped) if seen.is_return else (stepped,)
