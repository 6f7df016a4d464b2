"""Asks about the collected files, closes the gaps if told to, and puts the report together."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from indexer.base.progress import Progress
from indexer.base.text import path_text
from symserver.doctor.advice import Adviser
from symserver.doctor.inventory import Inventory
from symserver.doctor.packages import InstalledPackages
from symserver.doctor.report import DoctorReport, FetchCounts, HostFinding, ModuleReport, Outlook
from symserver.doctor.specimen import Specimen, UnreadableFile
from symserver.doctor.stored import Standing, StoresToAsk
from symserver.doctor.summary import by_package, next_step
from symserver.doctor.uploads import Sender, lacking_files, upload
from symserver.wire.inventory.fetching import FileState, WantedBuild
from symserver.wire.provider import SymbolProvider

_NOTHING_TO_ASK = HostFinding(
    "no_server", "No server was asked: give --server URL or --data DIR, or set DEBUGINFOD_URLS."
)
# A reason may name the build, and then there are as many as there are builds.
_MOST_REASONS = 5


class Checkup:
    def __init__(
        self, inventory: Inventory, providers: Sequence[SymbolProvider], progress: Progress
    ) -> None:
        inventory.find_owners()
        self._inventory = inventory
        self._progress = progress
        self._findings = [] if providers else [_NOTHING_TO_ASK]
        self._fetched: FetchCounts | None = None
        self._stores = StoresToAsk(providers, progress)
        self._wanted = _wanted_builds(inventory.specimens)
        self._standings = self._stores.look(self._wanted)

    def close_gaps(self, send: Sender) -> None:
        before = dict(self._standings)
        self._stores.fetch(self._wanted, before)
        self._look_again()
        fetched = sum(_gaps(self._standings[key]) < _gaps(old) for key, old in before.items())
        files = lacking_files(self._inventory.specimens, self._standings)
        sent, failures = upload(files, send, self._progress)
        self._findings += [HostFinding("upload_failed", path_text(each)) for each in failures]
        if sent:
            self._look_again()
        self._fetched = FetchCounts(fetched, sent)

    def report(self, store_command: str) -> DoctorReport:
        """`store_command` is the command that adds a file to the server or store in question."""
        packages_of = functools.cache(InstalledPackages)
        modules, archive = [], None
        for file in self._inventory.files:
            if isinstance(file, UnreadableFile):
                modules.append(_describe_unreadable(file))
                continue
            packages = packages_of(file.root)
            adviser = Adviser(store_command, packages, file.root.image)
            modules.append(_describe(file, self._standings.get(file.stored_id), adviser))
            if modules[-1].outlook == Outlook.NOT_TO_BE_HAD and file.release:
                archive = archive or packages.debug_archive
        findings = [HostFinding("server_failed", path_text(each)) for each in self._stores.errors]
        findings += [*self._failed_sources(), *self._inventory.findings, *self._findings]
        return DoctorReport(
            modules,
            findings,
            by_package(modules),
            self._inventory.processes,
            self._fetched,
            next_step(modules, findings, archive and path_text(archive), self._fetched is not None),
        )

    def _look_again(self) -> None:
        """If the server has failed meanwhile, what it said before still stands."""
        known = self._standings
        wanted = [w for w in self._wanted if w.build_id in known and _gaps(known[w.build_id])]
        known |= self._stores.look(wanted)

    def _failed_sources(self) -> Iterator[HostFinding]:
        files = (file for standing in self._standings.values() for file in standing.files)
        reasons = dict.fromkeys(f.reason or "" for f in files if f.state == FileState.FAILED)
        for reason in list(reasons)[:_MOST_REASONS]:
            yield HostFinding("source_failed", reason)


def _wanted_builds(specimens: Sequence[Specimen]) -> list[WantedBuild]:
    """Each build once, with its package if any copy has one. A package's builds are adjacent."""
    builds = filter(None, (specimen.as_wanted() for specimen in specimens))
    ordered = sorted(builds, key=lambda build: build.package or "")
    return list({build.build_id: build for build in ordered}.values())


def _gaps(standing: Standing) -> int:
    lacks_companion = standing.missing_dwz is not None or standing.lacks_split_dwarf
    return 2 * (not standing.has_lines) + ("executable" not in standing.parts) + lacks_companion


def _describe(specimen: Specimen, standing: Standing | None, adviser: Adviser) -> ModuleReport:
    file, owner, release = specimen.file, specimen.owner, specimen.release
    advice = adviser.judge(specimen, standing)
    has: Mapping[str, bool] = {"dwarf": file.has_dwarf, "symbols": file.has_symbols}
    files = standing.files if standing else ()
    return ModuleReport(
        path=path_text(specimen.name),
        root=path_text(specimen.root.name) or None,
        build_id=file.build_id,
        content_id=specimen.content_id,
        package=owner.name if owner else None,
        version=release.version if release else None,
        architecture=owner.architecture if owner else None,
        contains=[part for part in has if has[part]],
        held=None if standing is None else list(standing.parts),
        offers=[each for each in files if each.state == FileState.OFFERED],
        on_disk=specimen.on_disk,
        status=advice.status,
        outlook=advice.outlook,
        hint=advice.hint and path_text(advice.hint),
    )


def _describe_unreadable(file: UnreadableFile) -> ModuleReport:
    return ModuleReport(
        path=path_text(file.name),
        root=path_text(file.root.name) or None,
        on_disk=file.on_disk,
        status="unreadable",
        outlook=Outlook.UNKNOWN,
        hint=path_text(file.cause),
    )
