"""Explains why nothing can be taken from a file that the user named.

A tree is full of files that are none of symserver's business, but a named container was meant to
be stored. This check remembers nothing, so it reports such a container on every run.
"""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from indexer.base.errors import Error, UnavailableError
from indexer.base.limits import Limits
from indexer.base.text import path_text
from indexer.base.workers.pool import WorkerPool
from indexer.elf.file import ET_CORE, MAGIC
from indexer.elf.local import open_elf
from indexer.ingest.examine import has_identity, recognise
from indexer.ingest.summary import ScanSummary
from indexer.inputs.options import ScanOptions
from indexer.inputs.tree import walk
from indexer.packages import PackageMember, unpack
from indexer.packages.formats import find_archive
from indexer.packages.stream import HEAD_SIZE, Stream
from indexer.packages.unopened import TELLING_SIZE, Unopened, find_unopened
from indexer.store.store import Store

_WANTED = (
    "give symserver a program, a library, any ELF file with a build-id, a package,"
    " or a tar or zip archive"
)


async def report_named_files(
    store: Store, pool: WorkerPool, paths: Sequence[str], options: ScanOptions, summary: ScanSummary
) -> None:
    """Adds to the summary of a scan of `paths` a new failure for each unopened container.

    Other useless files are no failure, since `build/*` also matches text and object files.
    """
    files = await asyncio.to_thread(_files_among, paths, options)
    if not files:
        return
    limits = store.storage.limits
    containers: dict[str, Unopened] = {}
    try:
        containers = await pool.run(
            _containers_among, files, limits, timeout=limits.index_timeout, setting="index_timeout"
        )
    except UnavailableError:
        raise
    except Error:  # a file that kills a worker is among the scan's own failures
        pass
    failures = {failure.path: failure for failure in summary.failed}
    for path in files:
        if failure := failures.get(path_text(path)):
            failure.new = failure.new or not await store.catalog.builds_from(path)
            if path in containers:
                failure.error += f"; {containers[path]}"
        elif path in containers:
            summary.note_failure(path, str(containers[path]), new=True)
    summary.failed.sort(key=lambda failure: failure.path)


def _files_among(paths: Sequence[str], options: ScanOptions) -> list[str]:
    files = []
    for path in filter(os.path.isfile, dict.fromkeys(map(os.path.realpath, paths))):
        with contextlib.suppress(OSError):
            files += [f.path for listing in walk(path, options, os.devnull) for f in listing.files]
    return files


def _containers_among(paths: Sequence[str], limits: Limits) -> dict[str, Unopened]:
    containers = {}
    for path in paths:
        with contextlib.suppress(OSError, Error):  # the scan reports a file that it cannot read
            if isinstance(cause := explain_unusable(path, limits), Unopened):
                containers[path] = cause
    return containers


def explain_unusable(path: str, limits: Limits) -> Unopened | str | None:
    """Says what the file seems to be, and what to do. It reads only the file's beginning.

    Returns None for a file that the store keeps, and for a package or archive that can be opened.
    Such a package may hold nothing of use, since `*.deb` also matches documentation.
    """
    name = os.path.basename(path)
    with open(path, "rb") as file:
        head = os.pread(file.fileno(), HEAD_SIZE, 0)
        if find_archive(head, name):
            return None
        if head.startswith(MAGIC) and not find_unopened(head, ""):
            with open_elf(file.fileno()) as elf:
                if elf.type == ET_CORE:
                    return "it is a core dump, which has no symbols: `symserver backtrace` reads it"
                if not has_identity(elf):
                    return "it has no build-id, and is neither a program nor a library"
            return None
        try:
            scratch = Path(tempfile.gettempdir())
            unpack(file, name, _FirstLeaf(), limits=limits, scratch=scratch, threads=1)
        except _LeafReached as leaf:
            return None if leaf.is_member else _explain_content(path, leaf.head)
    return f"it is compressed, and is damaged or holds no file: {_WANTED}"


def _explain_content(path: str, head: bytes) -> Unopened | str | None:
    if unopened := find_unopened(head, path):
        return unopened
    if recognise(path, head):
        return None
    if not head:
        return f"it is empty: {_WANTED}"
    kind = "is in a format that symserver does not know" if b"\0" in head else "seems to be text"
    return f"it {kind}: {_WANTED}"


class _LeafReached(Exception):
    def __init__(self, is_member: bool, head: bytes) -> None:
        self.is_member = is_member
        self.head = head


class _FirstLeaf:
    def visit(self, member: PackageMember) -> None:
        if member.path:
            raise _LeafReached(True, b"")
        raise _LeafReached(False, Stream(member.chunks).read_up_to(TELLING_SIZE))

    def discard(self, path: tuple[str, ...], error: Error) -> None:
        raise _LeafReached(True, b"")
