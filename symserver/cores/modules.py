"""Finds the executable mappings of a core's process, and the build-ids of their files."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from indexer.elf.dumps.core_memory import LoadedHeader, header_at
from indexer.elf.file import PF_W, PF_X
from symserver.cores.dump import Dump
from symserver.cores.images import LoadedImage, LoadedImages
from symserver.local_files.recorded_files import DELETED_SUFFIX, RecordedFiles
from symserver.process.file_layout import pages_of, stored_twin
from symserver.process.model import VDSO, MemoryMap, ProcessMapping, listed_mapping
from symserver.process.remapped import may_hold_a_copy
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.provider import SymbolProvider

LARGEST_VDSO = 1 << 20
_MOST_COMPARED = 16 << 20
_PAGE = 4096


class ModuleAddress(NamedTuple):
    build_id: str | None  # None if the core does not state it
    address: int  # as the file's symbols and DWARF have it
    path: str


class CoreModules:
    def __init__(
        self, core: Dump, recorded: RecordedFiles, symbolizer: SymbolProvider | None = None
    ) -> None:
        """Adds to `recorded` what else the core shows of its files.

        Without `symbolizer`, `locate` takes a stored file to have the process's own addresses.
        """
        self._stored_segments = functools.cache(
            lambda build_id: symbolizer.code_segments(build_id) if symbolizer else []
        )
        self._core = core
        self._recorded = recorded
        self.vdso = b""
        self._images = LoadedImages(core)
        mappings = list(self._listed_files() if core.files else self._files_by_headers())
        files = iter(MemoryMap(mappings).mappings)
        file = next(files, None)
        for segment in core.memory.segments:
            start, end = segment.address, segment.address + segment.memory_size
            while file and file.end <= start:
                file = next(files, None)
            if start == core.vdso_address and not self.vdso:
                mappings.append(self._read_vdso(start, end))
            elif segment.flags & PF_X and not (file and file.start < end):
                # If the core lists no files, code that it did not save may well be a file's.
                is_anonymous = bool(core.files or segment.file_size)
                mappings.append(listed_mapping(start, end, 0, None, "" if is_anonymous else "??"))
        listed = MemoryMap(mappings)
        self.memory_map = listed.overlaid(self._remapped_code(listed))

    @property
    def program(self) -> LoadedImage | None:
        return self._images.program

    def locate(self, address: int) -> ModuleAddress | None:
        """Finds the module whose code or data lies at a run-time address."""
        if (image := self._images.at(address)) is None:
            return None
        linked = address - image.header.bias
        if not any(0 <= linked - load.address < load.memory_size for load in image.header.loads):
            return None
        build_id, path = image.header.build_id, image.path.removesuffix(DELETED_SUFFIX)
        if build_id and (own := image.code_at(address)):
            # prelink moves all of a file's addresses, and the stored copy may not have been moved.
            twin = stored_twin(self._stored_segments(build_id), own)
            linked += twin.address - own.address if twin else 0
        return ModuleAddress(build_id, linked, path)

    def _read_vdso(self, start: int, end: int) -> ProcessMapping:
        saved = self._core.memory.saved_from(start, LARGEST_VDSO)
        self.vdso = saved.read(0, saved.size)
        header = header_at(self._core.memory, start)
        return listed_mapping(start, end, 0, header.build_id if header else None, VDSO)

    def _listed_files(self) -> Iterator[ProcessMapping]:
        memory = self._core.memory
        headers: dict[str, LoadedHeader] = {}
        for file in sorted(self._core.files):
            start, end, offset, listed = file
            if found := self._images.headers.get(start):
                headers[listed] = found
            image = self._images.holding(file)
            header = image.header if image else headers.get(listed)
            path = listed.removesuffix(DELETED_SUFFIX)
            if header and header.is_complete and not header.build_id:
                self._recorded.without_id.add(path)
            if path != listed:
                self._recorded.deleted.add(path)
            # gdb leaves out the segments that it does not save, and with them their permissions.
            segment = memory.segment_at(start)
            # The loader writes to a file's data, but leaves its headers and its code as they are.
            is_unchanged = (
                segment and not segment.flags & PF_W and (not offset or segment.flags & PF_X)
            )
            if is_unchanged and header and not header.build_id:
                saved = memory.saved_from(start, min(end - start, _MOST_COMPARED))
                self._recorded.copies[path][offset] = saved
            if segment is None or segment.flags & PF_X:
                build_id = header.build_id if header else None
                mapping = listed_mapping(start, end, offset, build_id, path)
                yield mapping._replace(segment=image.code_at(end - 1) if image else None)

    def _files_by_headers(self) -> Iterator[ProcessMapping]:
        """Finds the files by their ELF headers in memory, for a core that has no list of them."""
        for image in self._images.images:
            for code in image.code:
                start = image.header.bias + code.address
                mapped = self._core.memory.segment_at(start)
                if mapped and mapped.flags & PF_X:
                    yield _mapping_of(image, code, start, start + code.size)

    def _remapped_code(self, memory_map: MemoryMap) -> Iterator[ProcessMapping]:
        """Anonymous code where a loaded file's headers put its own is a copy on huge pages."""
        for copy in memory_map.mappings:
            if may_hold_a_copy(copy.path):
                for image in self._images.between(copy.start, copy.end):
                    for code in image.code if image.path != copy.path else ():
                        first, last = pages_of(image.header.bias + code.address, code.size, _PAGE)
                        yield _mapping_of(image, code, max(first, copy.start), min(last, copy.end))


def _mapping_of(image: LoadedImage, code: LinkedSegment, start: int, end: int) -> ProcessMapping:
    offset = start - image.header.bias - code.displacement
    path = image.path.removesuffix(DELETED_SUFFIX)
    return listed_mapping(start, end, offset, image.header.build_id, path)._replace(segment=code)
