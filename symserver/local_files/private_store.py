"""A temporary store for the files that one command names. It is slow to import: do so lazily."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from indexer.base.errors import Error, MalformedError, os_cause
from indexer.base.limits import Limits
from indexer.base.source import FileReader
from indexer.elf.identity import read_facts
from indexer.elf.local import open_elf
from indexer.ingest.examine import examine_elf
from indexer.inputs.options import ScanOptions
from indexer.store.blobs.directory import DirectoryBlobs
from indexer.store.blobs.in_place import in_place_name
from indexer.store.catalog.origins import FileOrigin, OriginKind
from indexer.store.catalog.records import StoredFile
from indexer.store.scratch import scratch_directory, sweep
from symserver.client.cache import cache_directory
from symserver.local_files.local_file import LocalFile
from symserver.settings import Settings
from symserver.symbolize.local import LocalSymbolizer


class PrivateStore(LocalSymbolizer):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._added: set[tuple[str, str]] = set()  # paths, with the build-ids that they answer for
        self._with_sources: set[str] = set()
        self._cleanup = contextlib.ExitStack()
        try:
            # perf ends its addr2line with SIGKILL, so each run clears what earlier ones left.
            parent = Path(cache_directory(), "scratch")
            os.makedirs(cache_directory(), 0o700, exist_ok=True)
            parent.mkdir(0o700, exist_ok=True)
            sweep(parent)
            self._directory = self._cleanup.enter_context(scratch_directory(parent))
        except (OSError, Error):  # services often have no home
            self._directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        store = str(self._directory / "store")
        options = Settings(store, budgets=settings.budgets, limits=settings.limits)
        super().__init__(options.changed(prepare_after=0), create=True, keeps_units=False)

    def close(self) -> None:
        with self._cleanup:
            super().close()

    def add(self, file: LocalFile, *, with_sources: bool) -> str:
        """Returns the file's build-id, which is made up if the file has none.

        A file with an id is copied, so that it may be rebuilt while an addr2line keeps running.
        """
        if file.build_id is None:
            made_up = hashlib.sha256(os.fsencode(file.path)).hexdigest()
            self.link(file, made_up, with_sources=with_sources)
            return made_up
        if (file.path, file.build_id) not in self._added:
            self._scan([file.path, *file.companions], file, with_sources)
            self._added.add((file.path, file.build_id))
        return file.build_id

    def link(self, file: LocalFile, build_id: str, *, with_sources: bool) -> None:
        """Has the file and its debug file answer for `build_id`. They are read where they lie."""
        if (file.path, build_id) not in self._added:
            self._run(self._link(file, build_id))
            self._added.add((file.path, build_id))
        if with_sources and file.path not in self._with_sources:
            self._scan([], file, with_sources)
            self._with_sources.add(file.path)

    async def _link(self, file: LocalFile, build_id: str) -> None:
        store, limits = self._service.store, self._settings.limits
        rows = []
        for path in (file.path, *file.companions):
            own_id = None if path in file.supplements else build_id
            row = await self._service.pool.run(
                _examine,
                path,
                own_id,
                limits,
                timeout=limits.index_timeout,
                setting="index_timeout",
            )
            DirectoryBlobs(store.directory / "blobs").link(row.digest, path)
            rows.append(row)
        await store.catalog.record(rows, [])

    def _scan(self, paths: list[str], file: LocalFile, with_sources: bool) -> None:
        from indexer.ingest.scanner import scan

        configured = self._settings.scan
        options = ScanOptions(
            compression_level=1,
            index_sources=with_sources,
            source_roots=(*configured.source_roots, os.path.dirname(os.path.realpath(file.path))),
            source_maps=configured.source_maps,
        )
        summary = self._run(scan(self._service.store, self._service.pool, paths, options))
        for failure in summary.failed:
            raise Error(f"{failure.path}: {failure.error}")


def _examine(path: str, build_id: str | None, limits: Limits) -> StoredFile:
    """Runs in a worker, and makes the catalog's row for a file that is read in place."""
    try:
        with open_elf(path) as elf, contextlib.closing(FileReader(path)) as reader:
            facts = examine_elf(elf, limits) or read_facts(elf)
            name, size = in_place_name(reader, f"{path}:{build_id}"), reader.size
    except OSError as error:
        raise Error(f"{path}: {os_cause(error)}") from None
    except MalformedError as error:
        raise MalformedError(f"{path}: {error}") from None
    origin = FileOrigin(OriginKind.SCAN, os.path.abspath(path), 0)
    facts = replace(facts, build_id=build_id or facts.build_id)
    return StoredFile(name, size, size, origin.kind.trust, facts, origin)
