"""Answers about the builds whose files lie on this machine, with no store or server."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from indexer.base.errors import Error, MalformedError
from indexer.base.text import path_text
from indexer.dwarf.variables.layouts import BuildLayouts
from indexer.elf.content_id import is_content_id
from indexer.tables.loaded_model import LoadedBlocks
from indexer.tables.probes.model import BiasSearch, BuildFindings
from symserver.local_files.file_symbolizer import unavailable
from symserver.local_files.local_file import LocalFile, places_by_id, read_local_file
from symserver.local_files.recorded_files import DELETED_SUFFIX
from symserver.settings import Settings
from symserver.start_up import importing
from symserver.wire.build_id import catalog_key
from symserver.wire.crashes.blocks import BlocksRequest
from symserver.wire.crashes.layouts import LayoutQuery, LayoutRequest
from symserver.wire.crashes.probes import BiasRequest, CheckRequest
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Request
from symserver.wire.response import ModuleResult

if TYPE_CHECKING:
    from symserver.local_files.private_store import PrivateStore

_ABSENT = (
    "No file on this machine has this build-id, and there is no store or server to ask:"
    " give --server URL or --data DIR, or set DEBUGINFOD_URLS."
)
_NO_DWARF = "The build's file on this machine has no DWARF. Install or index its debug file."
_NOT_HERE = "the build is not stored"


class MachineFiles(SymbolProvider):
    """A file answers only for an id that it has itself. None is opened before it is asked for."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paths = defaultdict[str, dict[str, None]](dict)
        self._found: dict[str, list[LocalFile]] = {}
        self._store: PrivateStore | None = None
        self._failures: dict[str, str] = {}

    def note_path(self, build_id: str, path: str) -> None:
        if path not in self._paths[build_id]:
            self._paths[build_id][path] = None
            self._found.pop(build_id, None)

    def files_of(self, build_id: str) -> list[LocalFile]:
        if build_id not in self._found:
            self._found[build_id] = self._search(build_id)
        return self._found[build_id]

    def notes(self) -> Iterator[str]:
        for path, cause in self._failures.items():
            yield f"{path_text(path)}: this file on this machine cannot be used: {cause}"

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def answer(self, request: Request) -> list[ModuleResult]:
        answers = []
        for module in request.modules:
            if store := self._store_with(module.build_id, with_sources=request.source_lines > 0):
                asked = replace(module, build_id=_private_id(module.build_id))
                [answer] = store.answer(replace(request, modules=[asked]))
                answers.append(replace(answer, build_id=module.build_id))
            else:
                answers.append(unavailable(module, _ABSENT))
        return answers

    def code_segments(self, build_id: str) -> list[LinkedSegment]:
        store = self._store_with(build_id)
        return store.code_segments(_private_id(build_id)) if store else []

    def cfi(self, build_id: str) -> bytes | None:
        store = self._store_with(build_id)
        return store.cfi(_private_id(build_id)) if store else None

    def loaded_blocks(self, request: BlocksRequest) -> LoadedBlocks | None:
        if not (store := self._store_with(request.build_id)):
            return None
        return store.loaded_blocks(replace(request, build_id=_private_id(request.build_id)))

    def check_builds(self, request: CheckRequest) -> list[BuildFindings]:
        if not (store := self._store_with_any(request.build_ids)):
            return request.unchecked(_NOT_HERE)
        return store.check_builds(
            replace(request, build_ids=[*map(_private_id, request.build_ids)])
        )

    def find_biases(self, request: BiasRequest) -> list[BiasSearch]:
        if not (store := self._store_with_any(request.build_ids)):
            return request.unsearched(_NOT_HERE)
        return store.find_biases(replace(request, build_ids=[*map(_private_id, request.build_ids)]))

    def frame_layouts(self, request: LayoutRequest) -> list[BuildLayouts]:
        return list(map(self._layouts, request.builds))

    def _layouts(self, query: LayoutQuery) -> BuildLayouts:
        files = self.files_of(query.build_id)
        if files and not any(file.leads_to_dwarf for file in files):
            return query.unanswered("no_variable_info", _NO_DWARF)
        if not (store := self._store_with(query.build_id)):
            return query.unanswered("unknown_build", _ABSENT)
        private = replace(query, build_id=_private_id(query.build_id))
        return store.frame_layouts(LayoutRequest([private]))[0]

    def _store_with_any(self, build_ids: Sequence[str]) -> PrivateStore | None:
        found = [self._store_with(build_id) for build_id in build_ids]
        return self._store if any(found) else None

    def _search(self, build_id: str) -> list[LocalFile]:
        """Takes a further file of the build only if it has something that the earlier ones lack."""
        try:
            key = catalog_key(build_id)
        except ValueError:  # an input may state anything as an id
            return []
        files: list[LocalFile] = []
        for path in (*self._paths.get(build_id, ()), *places_by_id(key)):
            with contextlib.suppress(OSError, ValueError, MalformedError):
                file = read_local_file(path.removesuffix(DELETED_SUFFIX))
                if key in file.ids and file.path not in self._failures and _adds_to(files, file):
                    files.append(file)
        # Two files with one content id may still differ in the middle, so they are never combined.
        return files[:1] if is_content_id(key) else files

    def _store_with(self, build_id: str, *, with_sources: bool = False) -> PrivateStore | None:
        """The temporary store, once it has the build. None if this machine lacks the build."""
        if not (files := self.files_of(build_id)):
            return None
        for file in files:
            try:
                self._open_store().link(file, _private_id(build_id), with_sources=with_sources)
            except (Error, OSError) as error:
                self._failures[file.path] = str(error)
                del self._found[build_id]
                return self._store_with(build_id, with_sources=with_sources)
        return self._store

    def _open_store(self) -> PrivateStore:
        if self._store is None:
            with importing():
                from symserver.local_files.private_store import PrivateStore

            self._store = PrivateStore(self._settings)
        return self._store


def _private_id(build_id: str) -> str:
    """A store takes a content id to name one file, so a file and its debug file get a plain id."""
    return build_id.encode().hex() if is_content_id(build_id) else catalog_key(build_id)


def _adds_to(files: list[LocalFile], file: LocalFile) -> bool:
    def parts(each: LocalFile) -> set[str]:
        has_symbols = each.has_symbols or each.debug_file is not None
        has = {"code": each.has_code, "symbols": has_symbols, "dwarf": each.leads_to_dwarf}
        return {part for part, is_there in has.items() if is_there}

    return bool(parts(file).difference(*map(parts, files)))
