"""Asks the store or server, and has the files on this machine answer for whatever that lacks."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from indexer.base.errors import Error
from indexer.base.text import path_text
from indexer.elf.content_id import is_content_id
from indexer.tables.loaded_model import LoadedBlocks
from symserver.client.chain import ChainedSymbolizer
from symserver.local_files.file_symbolizer import worth
from symserver.local_files.local_file import LocalFile
from symserver.local_files.machine_files import MachineFiles
from symserver.settings import Settings
from symserver.wire.crashes.blocks import BlocksRequest
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.inventory.holdings import Holdings
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Address, Module, Request
from symserver.wire.response import ModuleResult, Result

# Another file of the build cannot change these. One with fewer symbols would only hide a namesake.
_FINAL_REASONS = {"outside_code", "ambiguous_symbol"}
_NOWHERE = (1 << 64) - 1  # no file has code at this address


class LocalFallback(ChainedSymbolizer):
    """For commands only, since it opens the paths that inputs name. Not safe across threads."""

    def __init__(
        self, shared: SymbolProvider | None, settings: Settings, given: Mapping[str, LocalFile]
    ) -> None:
        """`given` has the files that the user named, by the paths or names of their modules."""
        self._shared = shared
        self._machine = MachineFiles(settings)
        super().__init__([shared, self._machine] if shared else [self._machine])
        self._given = given
        self._modules: dict[str, str] = {}  # by build-id: the first path that the input has for it
        self._used: dict[str, None] = {}  # the builds that local files have answered for
        self._mismatches: dict[str, str] = {}
        self._holdings: dict[str, Holdings | None] = {}
        for file in given.values():
            self._machine.note_path(file.ids[0], file.path)

    def note_path(self, build_id: str, path: str) -> None:
        self._modules.setdefault(build_id, path)
        if file := self._given.get(path) or self._given.get(os.path.basename(path)):
            self._machine.note_path(build_id, file.path)
            if build_id not in (*file.ids, *(each.encode().hex() for each in file.ids)):
                self._mismatches[path] = (
                    f"{path_text(file.path)} was not used: it is build {file.ids[0]},"
                    f" and the input states {build_id}"
                )
        self._machine.note_path(build_id, path)

    def notes(self) -> Iterator[str]:
        for path, mismatch in self._mismatches.items():
            yield f"{path_text(path)}: {mismatch}"
        yield from self._machine.notes()
        at_own_paths = []
        for build_id in self._used:
            module = self._modules.get(build_id, f"build {build_id}")
            paths = [file.path for file in self._machine.files_of(build_id)]
            if paths == [module]:
                at_own_paths.append(os.path.basename(module))
            elif paths:
                yield path_text(f"{module}: answered from the local file {' and '.join(paths)}")
        if at_own_paths:
            yield path_text(f"answered from local files: {', '.join(sorted(at_own_paths))}")

    def answer(self, request: Request) -> list[ModuleResult]:
        asked = [module for module in request.modules if self._may_be_shared(module.build_id)]
        shared = (
            self._shared.answer(replace(request, modules=asked)) if self._shared and asked else []
        )
        answers = iter(shared)
        return [
            self._complete(request, module, next(answers))
            if self._may_be_shared(module.build_id)
            else self._complete(request, module, None)
            for module in request.modules
        ]

    def code_segments(self, build_id: str) -> list[LinkedSegment]:
        return self._shared_segments(build_id) or self._machine.code_segments(build_id)

    def cfi(self, build_id: str) -> bytes | None:
        from indexer.tables.unwinding import call_frames

        shared, failure = None, None
        try:
            shared = (
                self._shared.cfi(build_id)
                if self._shared and self._may_be_shared(build_id)
                else None
            )
            info = call_frames.decode(shared) if shared else None
        except Error as error:
            info, failure = None, error
        is_whole = info is not None and info.has_executable and not info.is_damaged
        # A stripped file lacks .debug_frame, which some programs have in place of .eh_frame.
        if info and is_whole and any(each.address is None for each in info.sections):
            return shared
        files = self._machine.files_of(build_id)
        if any(f.has_code for f in files) and (
            not is_whole or any(f.has_debug_frame for f in files)
        ):
            own = self._machine.cfi(build_id)
            ours = call_frames.decode(own) if own else None
            if ours and ours.has_executable and not (ours.is_damaged and info and info.sections):
                self._used[build_id] = None
                if info and info.has_executable and info.segments != ours.segments:
                    # File offsets are always those of the store's executable, if it has one.
                    return call_frames.encode(replace(ours, segments=info.segments))
                return own
        if failure:
            raise failure
        return shared

    def loaded_blocks(self, request: BlocksRequest) -> LoadedBlocks | None:
        """One side may have only the executable, and the other only the symbols."""
        shared = None
        if self._shared and self._may_be_shared(request.build_id):
            shared = self._shared.loaded_blocks(request)
        if shared and shared.has_executable and request.build_id not in self._used:
            return shared
        own = self._machine.loaded_blocks(request)
        if not (own and shared):
            return own or shared
        symbols = max(shared.symbols, own.symbols, key=len)
        return replace(shared if shared.has_executable else own, symbols=symbols)

    def _shared_segments(self, build_id: str) -> list[LinkedSegment]:
        if self._shared and self._may_be_shared(build_id):
            try:
                return self._shared.code_segments(build_id)
            except Error:
                if not self._machine.files_of(build_id):
                    raise
        return []

    def _may_be_shared(self, build_id: str) -> bool:
        """Older servers refuse a content id, so a local one is sent only where it is held."""
        if self._shared is None:
            return False
        is_made_here = is_content_id(build_id) and self._machine.files_of(build_id)
        return not is_made_here or self._held(build_id) is not None

    def _held(self, build_id: str) -> Holdings | None:
        if build_id not in self._holdings:
            self._holdings[build_id] = None
            with contextlib.suppress(Error):  # the local files are then simply tried
                self._holdings[build_id] = self._shared.holdings(build_id) if self._shared else None
        return self._holdings[build_id]

    def _complete(
        self, request: Request, module: Module, shared: ModuleResult | None
    ) -> ModuleResult:
        build_id = module.build_id
        if shared is None or shared.status != "found":
            [own] = self._machine.answer(replace(request, modules=[module]))
            if shared and own.status != "found":
                return shared
            if own.status == "found":
                self._used[build_id] = None
            # If a server failed, that is why the answer may be poorer than it could be.
            return replace(own, hint=shared.hint) if shared and shared.status != "missing" else own
        gaps = [n for n, result in enumerate(shared.results) if _is_incomplete(result)]
        if not gaps or not self._has_more(build_id, [shared.results[n] for n in gaps]):
            return shared
        rest = replace(module, addresses=[module.addresses[n] for n in gaps])
        results = list(shared.results)
        for other in self._other_answers(request, rest, [results[n] for n in gaps]):
            for n, result in zip(gaps, other.results, strict=True):
                if other.status == "found" and _rank(result) > _rank(results[n]):
                    results[n] = replace(result, address=results[n].address or result.address)
                    self._used[build_id] = None
        return replace(shared, results=results)

    def _has_more(self, build_id: str, incomplete: Sequence[Result]) -> bool:
        """Whether this machine has a part of the build that the store lacks."""
        if not (files := self._machine.files_of(build_id)):
            return False
        if (held := self._held(build_id)) is None:
            return True
        is_damaged = any("malformed" in result.reasons for result in incomplete)
        lacks_companion = not all(companion.held for companion in held.companions)
        lacks_names = not held.has_dwarf and not all(result.frames for result in incomplete)
        return any(
            (file.has_code and not held.has_executable)
            or (file.leads_to_dwarf and (is_damaged or not held.has_dwarf))
            or (file.supplements and lacks_companion)
            or (file.has_symbols and lacks_names)
            for file in files
        )

    def _other_answers(
        self, request: Request, module: Module, shared: Sequence[Result]
    ) -> Iterator[ModuleResult]:
        """One side may have only the executable and the other only the debug file. The first then
        turns the file offsets into virtual addresses, for which the second needs no executable.
        The same is done if both have an executable, and those have their code at different offsets.
        """
        stored = self._shared_segments(module.build_id) if module.kind == "file_offset" else []
        if stored and self._machine.code_segments(module.build_id) not in ([], stored):
            yield from self._by_virtual_address(self._machine, request, module)
            return
        [own] = self._machine.answer(replace(request, modules=[module]))
        sides = ((self._shared, shared), (self._machine, own.results))
        lacking = [side for side, results in sides if side and _needs_executable(results)]
        if len(lacking) == 1 and module.kind == "file_offset":
            yield from self._by_virtual_address(lacking[0], request, module)
        yield own

    def _by_virtual_address(
        self, provider: SymbolProvider, request: Request, module: Module
    ) -> list[ModuleResult]:
        other = self._machine if provider is self._shared else self._shared
        if not (segments := other.code_segments(module.build_id) if other else []):
            return []

        def virtual(asked: int | str | Address) -> int | str | Address:
            if isinstance(asked, Address):
                if asked.address is None:
                    return asked
                return replace(asked, address=moved(asked.address))
            return moved(asked)

        def moved(number: int | str) -> int:
            offset = int(number, 16) if isinstance(number, str) else number
            inside = (s for s in segments if 0 <= offset - s.offset <= s.size)
            return next((offset - s.offset + s.address for s in inside), _NOWHERE)

        placed = replace(module, kind="virtual", addresses=list(map(virtual, module.addresses)))
        return provider.answer(replace(request, modules=[placed]))


def _is_incomplete(result: Result) -> bool:
    return bool(result.reasons) and _FINAL_REASONS.isdisjoint(result.reasons)


def _needs_executable(results: Sequence[Result]) -> bool:
    return any("needs_executable" in result.reasons for result in results)


def _rank(result: Result) -> tuple[object, ...]:
    """Among answers without names, any reason is truer than that the executable is lacking."""
    return *worth(result), "needs_executable" not in result.reasons
