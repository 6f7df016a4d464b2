"""A temporary store for the files that one command names. It is slow to import: do so lazily."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from indexer.base.errors import Error, MalformedError
from indexer.elf.file import SHT_NOTE
from indexer.elf.local import open_elf
from indexer.ingest.scanner import scan
from indexer.inputs.options import ScanOptions
from indexer.store.scratch import scratch_directory, sweep
from symserver.client.cache import cache_directory
from symserver.local_files.local_file import LocalFile
from symserver.settings import Settings
from symserver.symbolize.local import LocalSymbolizer

_MOST_SECTIONS = 0xFF00 - 1
_NT_GNU_BUILD_ID = 3


class PrivateStore(LocalSymbolizer):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ids: dict[str, str] = {}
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
        super().__init__(options.changed(prepare_after=0), create=True)

    def close(self) -> None:
        with self._cleanup:
            super().close()

    def add(self, file: LocalFile, *, with_sources: bool) -> str:
        """Indexes the file, and returns its build-id, which is made up if the file has none."""
        if file.path in self._ids:
            return self._ids[file.path]
        path, build_id = file.path, file.build_id
        if build_id is None:
            build_id = hashlib.sha256(os.fsencode(path)).hexdigest()
            path = str(self._directory / build_id)
            _copy_with_id(file.path, path, build_id)
        configured = self._settings.scan
        options = ScanOptions(
            compression_level=1,
            index_sources=with_sources,
            source_roots=(*configured.source_roots, os.path.dirname(os.path.realpath(file.path))),
            source_maps=configured.source_maps,
        )
        paths = [path, *file.companions]
        summary = self._run(scan(self._service.store, self._service.pool, paths, options))
        for failure in summary.failed:
            raise Error(f"{failure.path}: {failure.error}")
        self._ids[file.path] = build_id
        return build_id


def _copy_with_id(path: str, copy: str, build_id: str) -> None:
    """The id's note and a new section table go at the end, so no address or offset moves."""
    shutil.copyfile(path, copy)
    with open_elf(copy) as elf, open(copy, "r+b") as output:
        if not 0 < len(elf.sections) < _MOST_SECTIONS:
            raise MalformedError(f"{path} has no build-id: link it with -Wl,--build-id")
        word, entry = elf.layout("I", "Q"), elf.layout("10I", "IIQQQQIIQQ")
        table_field, count_field = (40, 60) if elf.is_64 else (32, 48)
        [table_at] = word.unpack(elf.source.read(table_field, word.size))
        table = elf.source.read(table_at, entry.size * len(elf.sections))
        content = bytes.fromhex(build_id)
        note = elf.layout("III", "III").pack(4, len(content), _NT_GNU_BUILD_ID) + b"GNU\0" + content
        note_at = output.seek(elf.source.size + -elf.source.size % 8)
        output.write(note + table + entry.pack(0, SHT_NOTE, 0, 0, note_at, len(note), 0, 0, 4, 0))
        output.seek(table_field)
        output.write(word.pack(note_at + len(note)))
        output.seek(count_field)
        output.write(elf.layout("H", "H").pack(len(elf.sections) + 1))
