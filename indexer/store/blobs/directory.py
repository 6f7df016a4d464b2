"""Blobs in a directory on this machine."""

import contextlib
import filecmp
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from indexer.base.errors import StoreError, os_cause
from indexer.base.source import FileReader, RangeReader
from indexer.store.blobs.protocol import (
    BLOB_NAME,
    MARK_NAME,
    ListedBlob,
    MissingBlobError,
    StagedBlob,
)
from indexer.store.sharing import explaining_denial, make_directory

_SYNCS_AT_ONCE = 16


@dataclass(frozen=True)
class DirectoryBlobs:
    is_remote: ClassVar[bool] = False
    root: Path

    def publish(self, staged: Sequence[StagedBlob]) -> None:
        targets = {Path(self._path(blob.digest)): blob.path for blob in staged}
        # A blob that is already stored needs no sync. One that differs is damaged, and is replaced.
        moves = {target: path for target, path in targets.items() if not _is_copy(target, path)}
        _sync_all(list(moves.values()))
        directories = {target.parent for target in targets}
        for directory in directories:
            make_directory(directory)
        for target, path in moves.items():
            with explaining_denial(target.parent):
                path.replace(target)
        _sync_all([*directories, self.root] if staged else [])

    def link(self, name: str, path: str) -> None:
        """Has the file at `path` read in place. `name` is its digest if the file is a blob, and
        otherwise comes from `in_place_name`."""
        link = Path(self._path(name))
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.abspath(path))

    def open(self, digest: str) -> RangeReader:
        try:
            return FileReader(self._path(digest))
        except FileNotFoundError:
            raise MissingBlobError(f"stored file {digest} is missing") from None
        except OSError as error:
            raise StoreError(f"cannot read stored file {digest}: {os_cause(error)}") from error

    def uncached(self) -> Self:
        return self

    def has_all(self, digests: Iterable[str]) -> bool:
        return all(os.path.exists(self._path(digest)) for digest in digests)

    def pages(self) -> Iterator[list[ListedBlob]]:
        for directory in self.root.glob("[0-9a-f][0-9a-f]/"):
            page = []
            for path in directory.glob(f"{directory.name}*.zst"):
                if BLOB_NAME.fullmatch(path.name):
                    with contextlib.suppress(FileNotFoundError):
                        status = path.stat()
                        page.append(ListedBlob(path.stem, status.st_size, status.st_mtime))
            yield page

    def remove(self, digests: Iterable[str]) -> None:
        for digest in digests:
            try:
                path = Path(self._path(digest))
                with explaining_denial(path.parent):
                    path.unlink(missing_ok=True)
            except OSError as error:
                cause = os_cause(error)
                raise StoreError(f"cannot remove stored file {digest}: {cause}") from error

    def read_mark(self) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return (self.root / MARK_NAME).read_text(errors="replace")
        # Blobs that have no mark belong to the SQLite catalog in the same data directory.
        return "embedded" if any(self.root.glob("*/*.zst")) else None

    def write_mark(self, mark: str) -> None:
        staged = self.root / f"{MARK_NAME}.{os.getpid()}"
        staged.write_text(mark)
        _sync(staged)
        staged.replace(self.root / MARK_NAME)
        _sync(self.root)

    def _path(self, digest: str) -> str:
        return f"{self.root}/{digest[:2]}/{digest}.zst"


def make_durable_directory(path: Path) -> None:
    """A new name survives a power cut only once the directory that holds it has been synced."""
    new = [directory for directory in (path, *path.parents) if not directory.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for directory in new:
        # A directory may be writable but not readable, and then it cannot be synced.
        with contextlib.suppress(PermissionError):
            _sync(directory.parent)


def _is_copy(stored: Path, staged: Path) -> bool:
    try:
        return filecmp.cmp(staged, stored, shallow=False)
    except OSError:  # absent, just collected, or on a bad sector
        return False


def _sync_all(paths: Sequence[Path]) -> None:
    # Syncs that run at the same time share one commit of the file system's journal.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
        list((threads.map if len(paths) > 2 else map)(_sync, paths))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
