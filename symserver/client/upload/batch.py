"""Uploads files and trees: finds what a server would keep, asks what it lacks, and sends that."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import BinaryIO

import msgspec

from indexer.base.errors import Error, os_cause
from indexer.base.limits import Limits
from indexer.base.progress import Progress
from indexer.base.settings import REGISTRY_PREFIX
from indexer.base.text import path_text
from indexer.elf.content_id import is_content_id
from indexer.ingest.named import explain_unusable
from indexer.inputs.images import open_images
from indexer.inputs.images.model import ImageSource
from indexer.inputs.images.reference import without_password
from indexer.inputs.options import ScanOptions
from indexer.inputs.tree import LAYOUT_INDEX, walk
from indexer.packages.formats import is_archive_name
from indexer.sources.tree import SourceTree
from indexer.store.manifest import DWO_PREFIX
from symserver.client.upload.bundle import SUFFIX, Bundle
from symserver.client.upload.images import write_archive
from symserver.client.upload.survey import Survey, survey
from symserver.client.upload.transport import Transport
from symserver.wire.errors import RequestError, ServerError
from symserver.wire.inventory.status import FailedFile

_AT_A_TIME = 4
_READING, _SENDING = "Reading", "Sending"


class UploadSummary(msgspec.Struct):
    files_seen: int = 0
    files_sent: int = 0
    files_held: int = 0  # not sent, since the server had all that is in them
    containers_unopened: int = 0
    bytes_sent: int = 0
    sources_sent: int = 0
    build_ids: list[str] = []  # in the files that were sent
    content_ids: list[str] = []  # of those that have no build-id
    conflicts: list[str] = []
    failed: list[FailedFile] = []
    seconds: float = 0.0


class UploadBatch:
    """One run of `symserver upload`. If `tree` is given, the sources found in it are sent too."""

    def __init__(
        self,
        transport: Transport,
        options: ScanOptions,
        limits: Limits,
        tree: SourceTree | None,
        progress: Progress,
    ) -> None:
        self.has_found_sources = False
        self._transport = transport
        self._options = options
        self._limits = limits
        self._tree = tree
        self._progress = progress
        self._summary = UploadSummary()
        self._counting = threading.Lock()
        self._sending_image = threading.Lock()
        self._wanted: dict[tuple[str, ...], Survey] = {}
        self._path_by_id: dict[str | None, str] = {}
        self._missing: set[str] = set()
        self._named: set[str] = set()
        self._outage: ServerError | None = None

    def run(self, roots: Sequence[str], store_directory: str) -> UploadSummary:
        """Raises ServerError if it cannot begin. A store inside a tree is passed over."""
        started, summary = time.monotonic(), self._summary
        self._transport.missing([])  # a wrong token should not cost a read of the whole tree
        sizes = self._list(roots, store_directory if os.path.isdir(store_directory) else os.devnull)
        summary.files_seen = len(sizes)
        self._progress.add_work(_READING, sum(sizes.values()))
        self._named = named = set(roots)
        self._in_parallel((p, partial(self._read, p, n, p in named)) for p, n in sizes.items())
        wanted = self._wanted.values()
        self._missing = self._transport.missing([d for file in wanted for d in file.digests])
        self._progress.add_work(_SENDING, sum(file.size for file in wanted))
        self._in_parallel((file.path, partial(self._offer, file)) for file in wanted)
        summary.build_ids = sorted(set(summary.build_ids))
        summary.content_ids = sorted(set(summary.content_ids))
        summary.conflicts = sorted(set(summary.conflicts))
        summary.failed.sort(key=lambda failure: failure.path)
        summary.seconds = round(time.monotonic() - started, 3)
        return summary

    def _list(self, roots: Sequence[str], store_directory: str) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for root in roots:
            if root.startswith(REGISTRY_PREFIX):
                sizes[root] = 0
                continue
            try:
                for listing in walk(root, self._options, store_directory):
                    sizes |= {file.path: file.size for file in listing.files}
            except OSError as error:
                self._fail(root, os_cause(error))
        return sizes

    def _in_parallel(self, jobs: Iterable[tuple[str, Callable[[], None]]]) -> None:
        def attempt(path: str, job: Callable[[], None]) -> None:
            try:
                job()
            except OSError as error:
                self._fail(path, os_cause(error))
            except Error as error:
                if isinstance(error, ServerError):
                    self._outage = error
                self._fail(path, str(error))

        # Unlike those of a ThreadPoolExecutor, these threads do not delay the exit after Ctrl-C.
        with ThreadPool(_AT_A_TIME) as threads:
            threads.starmap(attempt, jobs, chunksize=1)

    def _fail(self, path: str, cause: str) -> None:
        self._summary.failed.append(FailedFile(path_text(without_password(path)), path_text(cause)))

    def _read(self, path: str, size: int, was_named: bool) -> None:
        try:
            with open_images(path, self._options.platforms, self._limits) as source:
                if source is not None:
                    self._offer_images(path, source, was_named)
                    return
            file = survey(path, self._limits, with_facts=self._tree is not None)
        finally:
            self._progress.advance(_READING, size)
        with self._counting:
            self._summary.containers_unopened += file.containers_unopened
        if was_named and file.has_source_text and not file.digests:
            # An archive with only sources is sent if the user named it, but not if it merely lies
            # in a tree, where it may be unrelated.
            file.must_send = True
        if was_named and (cause := explain_unusable(path, self._limits)):
            raise Error(str(cause))
        if not file.is_wanted:
            # A named package without ELF files is no error: `*.deb` also matches documentation.
            if was_named and not is_archive_name(path):
                raise Error("it holds no program or library, and no other ELF file with a build-id")
            return
        with self._counting:
            key = (path,) if file.must_send else tuple(file.digests)
            if self._wanted.setdefault(key, file) is not file:
                self._summary.files_held += 1  # a copy of one that this run sends
            if file.facts and file.facts.is_debuginfo:
                ids = (file.facts.build_id, *file.facts.aliases)
                self._path_by_id |= dict.fromkeys(ids, path)

    def _offer_images(self, path: str, source: ImageSource, was_named: bool) -> None:
        """The manifests are always sent, since they are what gives the builds their tag."""
        images = source.images()
        layers = list(dict.fromkeys(layer for image in images for layer in image.layers))
        name = f"{os.path.basename(images[0].release.image or '')}.tar"
        is_file = os.path.isfile(path) and os.path.basename(path) != LAYOUT_INDEX

        def send(stored: set[str]) -> None:
            wanted = [layer for layer in layers if layer.digest not in stored]
            with tempfile.TemporaryFile() as content:
                write_archive(content, source, images, wanted)
                file = Survey(path, os.path.basename(path) if is_file else name, content.tell())
                self._progress.add_work(_SENDING, file.size)
                self._send(file, file.name, content, is_held=not wanted)

        # One image goes at a time, so that the next finds the layers that they share on the server.
        with self._sending_image:
            stored = self._transport.stored_layers([layer.digest for layer in layers])
            try:
                send(stored)
            except RequestError as error:
                if stored and error.code == "malformed":
                    send(set())  # `gc` came in between, or another node took the upload
                elif was_named or error.code != "no_build_id":
                    raise

    def _offer(self, file: Survey) -> None:
        if self._outage is not None:  # otherwise each file would wait through all the retries
            raise self._outage
        is_stored = not file.must_send and self._missing.isdisjoint(file.digests)
        try:
            if self._send_with_sources(file, is_stored):
                return
            if not is_stored:
                with open(file.path, "rb") as content:
                    self._send(file, file.name, content)
                return
        except RequestError as error:
            # A server of the first release refuses a file with no build-id. As in a scan by that
            # release, this is a failure only if the user named the file.
            if error.code != "no_build_id" or file.path in self._named or file.must_send:
                raise
            return
        self._progress.advance(_SENDING, file.size)
        with self._counting:
            self._summary.files_held += 1

    def _send_with_sources(self, file: Survey, is_stored: bool) -> bool:
        """Sends the file with its sources. Returns False, and sends nothing, if it has no sources
        that the server lacks."""
        facts = file.facts
        if self._tree is None or facts is None or not facts.has_dwarf or not facts.build_id:
            return False
        # The names of source directories may be in the dwz file, which is looked for only among the
        # files of this run.
        dwz = [self._path_by_id.get(key) for key in facts.needs if not key.startswith(DWO_PREFIX)]
        bundle = Bundle([file.path, *filter(None, dwz)], self._tree, self._limits)
        if not (count := bundle.count_sources()):
            return False
        self.has_found_sources = True
        if is_stored and self._sources_on_server(facts.build_id) >= count:
            return False
        with tempfile.TemporaryFile() as content:
            bundle.write(content)
            self._send(file, file.name + SUFFIX, content)
        return True

    def _sources_on_server(self, build_id: str) -> int:
        try:
            return self._transport.holdings(build_id).sources
        except RequestError as error:
            # A server of the first release takes a content id for a mistake.
            if error.code != "missing" and not is_content_id(build_id):
                raise
            return 0

    def _send(self, file: Survey, name: str, content: BinaryIO, is_held: bool = False) -> None:
        shown = 0

        def show(fraction: float) -> None:
            nonlocal shown
            self._progress.advance(_SENDING, int(fraction * file.size) - shown)
            shown = int(fraction * file.size)

        answer = self._transport.put(name, content, show)
        with self._counting:
            summary = self._summary
            summary.files_sent += not is_held
            summary.files_held += is_held
            summary.bytes_sent += os.fstat(content.fileno()).st_size
            summary.sources_sent += answer.sources
            summary.build_ids += answer.build_ids
            summary.content_ids += answer.content_ids
            summary.conflicts += answer.conflicts
        if answer.left_out:
            self._fail(file.path, answer.left_out)
