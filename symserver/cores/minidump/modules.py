"""Finds the executable mappings of a minidump's process, as `CoreModules` does for a core."""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from indexer.arch import UNWINDABLE
from indexer.elf.dumps.core_memory import header_at
from symserver.cores.minidump.file import Minidump
from symserver.cores.minidump.ids import complete_id, local_places
from symserver.cores.minidump.images import ModuleImage, bias_from_base, find_images
from symserver.cores.modules import LARGEST_VDSO, ModuleAddress
from symserver.local_files.recorded_files import DELETED_SUFFIX
from symserver.process.identification import BuildFinder
from symserver.process.model import VDSO, MemoryMap, ProcessMapping, listed_mapping, names_a_file
from symserver.process.remapped import with_remapped_code
from symserver.process.vdso import own_vdso
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.provider import SymbolProvider

_MOST_SURVEYED = 16 << 20


class MinidumpModules:
    def __init__(self, dump: Minidump, symbolizer: SymbolProvider, finder: BuildFinder) -> None:
        self._dump = dump
        self._symbolizer = symbolizer
        self._finder = finder
        self._build_id = functools.cache(self._find_build_id)
        self._placed = functools.cache(self._place)
        maps = MemoryMap(with_remapped_code(dump.maps.mappings))
        self._images = find_images(dump.modules, maps)
        self.vdso = self._read_vdso()
        mappings = [
            each for each in maps.mappings if each.is_executable and not names_a_file(each.path)
        ]
        is_needed = self._pointed_into()
        for image in self._images:
            mappings += self._code_of(image, is_needed=image in is_needed)
        self.memory_map = MemoryMap().overlaid(sorted(mappings, key=lambda each: each.start))

    def locate(self, address: int) -> ModuleAddress | None:
        """Finds the module whose code or data lies at a run-time address."""
        after = bisect_right(self._images, address, key=lambda image: image.start)
        if not after or address >= (image := self._images[after - 1]).end:
            return None
        if (placed := self._placed(image)) is None or address < placed[0]:
            return None
        return ModuleAddress(self._build_id(image), address - placed[0], _path_of(image))

    def _pointed_into(self) -> set[ModuleImage]:
        """The modules that a stack can reach, since only their builds are worth fetching."""
        dump, processor = self._dump, UNWINDABLE[self._dump.architecture]
        if sum(segment.file_size for segment in dump.memory.segments) > _MOST_SURVEYED:
            return set(self._images)
        words = {value for thread in dump.threads for value in thread.registers.values()}
        for segment in dump.memory.segments:
            start = segment.address + -segment.address % processor.word_size
            if start < segment.address + segment.file_size:
                saved = dump.memory.saved_from(start, segment.file_size)
                data = saved.read(0, saved.size - saved.size % processor.word_size)
                words.update(memoryview(data).cast("Q" if processor.word_size == 8 else "I"))
        mask = processor.address_mask(image.end for image in self._images)
        ordered = sorted({word & mask for word in words})
        return {
            image
            for image in self._images
            if bisect_left(ordered, image.start) < bisect_right(ordered, image.end)
        }

    def _code_of(self, image: ModuleImage, *, is_needed: bool) -> Iterator[ProcessMapping]:
        build_id = self._build_id(image) if is_needed else None
        path = _path_of(image)
        if image.mappings:
            for each in image.mappings:
                if each.is_executable:
                    yield listed_mapping(each.start, each.end, each.offset, build_id, path)
        elif not is_needed or (placed := self._placed(image)) is None:
            yield listed_mapping(image.start, image.end, 0, build_id, path)
        elif build_id:
            bias, segments = placed
            for code in segments:
                start = bias + code.address
                mapping = listed_mapping(start, start + code.size, code.offset, build_id, path)
                yield mapping._replace(segment=code)
        else:
            # The builds that it may be differ in the size of their code, so all of it is offered.
            bias, segments = placed
            yield listed_mapping(bias + segments[0].displacement, image.end, 0, None, path)

    def _place(self, image: ModuleImage) -> tuple[int, list[LinkedSegment]] | None:
        """The load bias and the segments of code, if the module's build or its namesakes agree."""
        if image.path == VDSO or not image.has_sure_base:
            return None
        if build_id := self._build_id(image):
            build_ids = [build_id]
        else:
            build_ids = [each.build_id for each in self._finder.candidates(_path_of(image)).builds]
        placed: dict[tuple[int, int], tuple[int, list[LinkedSegment]]] = {}
        for each in build_ids:
            if code := self._symbolizer.code_segments(each):
                bias = bias_from_base(image.listed.base, each, code, self._symbolizer)
                placed[bias, code[0].displacement] = bias, code
        return next(iter(placed.values())) if len(placed) == 1 else None

    def _find_build_id(self, image: ModuleImage) -> str | None:
        listed, path, recorded = image.listed, _path_of(image), self._finder.recorded
        places = local_places(path, self._dump.modules[0].path if self._dump.modules else "")
        if path != image.path:
            recorded.deleted.add(path)
        header = header_at(self._dump.memory, image.start)  # a dump of all memory has it
        build_id = (header and header.build_id) or listed.build_id
        if not build_id and listed.short_id:
            build_id = complete_id(listed.short_id, places, self._symbolizer, self._finder)
        if build_id:
            for place in places:
                self._symbolizer.note_path(build_id, place)
        return build_id

    def _read_vdso(self) -> bytes:
        """Few minidumps hold the vDSO, but a machine with the same kernel has the same one."""
        image = next((each for each in self._images if each.path == VDSO), None)
        if image is None:
            return b""
        saved = self._dump.memory.saved_from(image.start, LARGEST_VDSO)
        if saved.size >= image.end - image.start:
            return saved.read(0, saved.size)
        own = own_vdso()
        return own.image if own and own.build_id == image.listed.build_id else b""


def _path_of(image: ModuleImage) -> str:
    return image.path.removesuffix(DELETED_SUFFIX)
