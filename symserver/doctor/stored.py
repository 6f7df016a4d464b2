"""Finds out which parts of each build a server or store has, and which it could fetch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from indexer.base.errors import Error
from indexer.base.progress import Progress
from symserver.wire.inventory.fetching import (
    BuildAvailability,
    FetchRequest,
    FileAvailability,
    FileState,
    WantedBuild,
)
from symserver.wire.provider import SymbolProvider

# A server may have to ask an upstream about each build, or to download a package for it, and must
# do so before the request times out.
_BUILDS_PER_LOOK, _BUILDS_PER_FETCH = 200, 16
_ASKING, _FETCHING = "Asking", "Fetching"
_ABSENT = FileAvailability(FileState.ABSENT)


class Standing(NamedTuple):
    """How a build stands with one server or store."""

    provider: SymbolProvider
    debuginfo: FileAvailability
    executable: FileAvailability
    parts: tuple[str, ...] = ()  # those that are stored
    conflict: bool = False
    missing_dwz: str | None = None  # the id of a dwz file that the stored DWARF needs
    dwz: FileAvailability = _ABSENT
    lacks_split_dwarf: bool = False
    digests: frozenset[str] = frozenset()  # of the stored files

    @property
    def has_lines(self) -> bool:
        return "dwarf" in self.parts or "debuginfo" in self.parts

    @property
    def files(self) -> tuple[FileAvailability, ...]:
        return self.debuginfo, self.executable, self.dwz


class StoresToAsk:
    def __init__(self, providers: Sequence[SymbolProvider], progress: Progress) -> None:
        self.errors: list[str] = []
        self._providers = list(providers)
        self._has_lost_one = False
        self._progress = progress
        self._fetched: dict[tuple[SymbolProvider, str], BuildAvailability] = {}

    def look(self, wanted: Sequence[WantedBuild]) -> dict[str, Standing]:
        """Asks each in turn until one has a build's lines. A build whose standing cannot be known
        is left out. Nothing is downloaded."""
        best: dict[str, Standing] = {}
        for provider in list(self._providers):
            rest = [w for w in wanted if not (w.build_id in best and best[w.build_id].has_lines)]
            try:
                for build_id, standing in self._look_at(provider, rest):
                    best[build_id] = max(best.get(build_id, standing), standing, key=_promise)
            except Error as error:
                self.errors.append(str(error))
                self._providers.remove(provider)  # or each further question would wait for it again
                self._has_lost_one = True
        # The one that failed may have the builds that the others lack.
        return {k: v for k, v in best.items() if not self._has_lost_one or any(_promise(v))}

    def fetch(self, wanted: Sequence[WantedBuild], standings: Mapping[str, Standing]) -> None:
        """Has each fetch what it offers, what it failed to tell about, or what it could not say."""
        for provider in self._providers:
            asked: dict[str, WantedBuild] = {}
            for build in wanted:
                standing = standings.get(build.build_id)
                if standing and standing.provider is provider:
                    if _may_come(standing.debuginfo) or _may_come(standing.executable):
                        asked[build.build_id] = build
                    if standing.missing_dwz and _may_come(standing.dwz):
                        asked[standing.missing_dwz] = WantedBuild(standing.missing_dwz)
            self._progress.add_work(_FETCHING, len(asked))
            try:
                for batch in _batches(list(asked.values()), _BUILDS_PER_FETCH):
                    answers = provider.fetch_builds(FetchRequest(batch))
                    for build, answer in zip(batch, answers, strict=True):
                        self._fetched[provider, build.build_id] = answer
                    self._progress.advance(_FETCHING, len(batch))
            except Error as error:
                self.errors.append(f"not everything was fetched: {error}")

    def _look_at(
        self, provider: SymbolProvider, wanted: Sequence[WantedBuild]
    ) -> Iterator[tuple[str, Standing]]:
        self._progress.add_work(_ASKING, len(wanted))
        for batch in _batches(wanted, _BUILDS_PER_LOOK):
            standings = [_standing(provider, each) for each in self._availability(provider, batch)]
            dwz_ids = sorted({each.missing_dwz for each in standings if each.missing_dwz})
            found = self._availability(provider, list(map(WantedBuild, dwz_ids))) if dwz_ids else []
            dwz = {key: each.debuginfo for key, each in zip(dwz_ids, found, strict=True)}
            for build, standing in zip(batch, standings, strict=True):
                yield (
                    build.build_id,
                    standing._replace(dwz=dwz.get(standing.missing_dwz or "", _ABSENT)),
                )
            self._progress.advance(_ASKING, len(batch))

    def _availability(
        self, provider: SymbolProvider, wanted: list[WantedBuild]
    ) -> list[BuildAvailability]:
        answers = provider.fetch_builds(FetchRequest(wanted, dry_run=True, holdings=True))
        for build, answer in zip(wanted, answers, strict=True):
            if tried := self._fetched.get((provider, build.build_id)):
                answer.debuginfo = _after_trying(answer.debuginfo, tried.debuginfo)
                answer.executable = _after_trying(answer.executable, tried.executable)
        return answers


def _after_trying(now: FileAvailability, tried: FileAvailability) -> FileAvailability:
    """An index still offers a file that could not be fetched, and only the attempt tells why."""
    return now if FileState.STORED in (now.state, tried.state) else tried


def _standing(provider: SymbolProvider, answer: BuildAvailability) -> Standing:
    standing = Standing(provider, answer.debuginfo, answer.executable)
    if (holdings := answer.holdings) is None:  # a plain debuginfod tells no more than this
        roles = {"debuginfo": answer.debuginfo, "executable": answer.executable}
        stored = (role for role, file in roles.items() if file.state == FileState.STORED)
        return standing._replace(parts=tuple(stored))
    has = {
        "dwarf": holdings.has_dwarf,
        "symbols": holdings.has_symbols,
        "executable": holdings.has_executable,
    }
    missing = {each.kind: each.id for each in holdings.companions if not each.held}
    return standing._replace(
        parts=tuple(part for part in has if has[part]),
        conflict=holdings.conflict,
        missing_dwz=missing.pop("dwz", None),
        lacks_split_dwarf=bool(missing),
        digests=frozenset(file.sha256 for file in holdings.files),
    )


def _promise(standing: Standing) -> tuple[bool, ...]:
    state = standing.debuginfo.state
    is_offered, has_failed = state == FileState.OFFERED, state == FileState.FAILED
    return standing.has_lines, is_offered, bool(standing.parts), has_failed


def _may_come(file: FileAvailability) -> bool:
    return file.state == FileState.OFFERED or file.reason is not None


def _batches(wanted: Sequence[WantedBuild], size: int) -> Iterator[list[WantedBuild]]:
    return (list(wanted[first : first + size]) for first in range(0, len(wanted), size))
