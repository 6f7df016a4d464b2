"""Works out where the code of a minidump's modules lay, which their bases and sizes do not say."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from indexer.elf.file import MAGIC
from indexer.tables.loaded_model import BLOCK_SIZE
from symserver.cores.minidump.module_list import ListedModule
from symserver.process.file_layout import PAGE_SIZES
from symserver.process.model import VDSO, MemoryMap, ProcessMapping, names_a_file
from symserver.wire.crashes.blocks import BlocksRequest
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.provider import SymbolProvider

_LARGEST_PAGE = max(PAGE_SIZES)
_MOST_SEGMENTS = 4  # that lld makes


@dataclass(eq=False)
class ModuleImage:
    """One ELF file in the process. It lies at `file_start` in its mapped file, such as an APK."""

    listed: ListedModule
    path: str
    start: int
    end: int
    file_start: int = 0
    # Its lines of the process's maps, with offsets from `file_start`. Crashpad saves no maps.
    mappings: list[ProcessMapping] = field(default_factory=list)

    @property
    def has_sure_base(self) -> bool:
        """Not if its header is unmapped, or two loads of a small file have been taken for one."""
        code = [each.offset for each in self.mappings if each.is_executable]
        return len(code) == len(set(code)) and not (self.mappings and self.mappings[0].offset)


def find_images(modules: Sequence[ListedModule], maps: MemoryMap) -> list[ModuleImage]:
    """Gives each mapping of a file to a module. The result is sorted by address."""
    files = [each for each in maps.mappings if names_a_file(each.path)]
    images: list[ModuleImage] = []
    beginning_at: dict[int, ListedModule] = {}
    for module in modules:
        end = module.base + module.size
        # On Android, Breakpad may give a base that lies before the first mapping.
        first = bisect_right(files, module.base, key=lambda each: each.end)
        if first < len(files) and files[first].start < end:
            beginning_at.setdefault(files[first].start, module)
        else:
            images.append(ModuleImage(module, module.path, module.base, end))
    latest: dict[str, ModuleImage] = {}
    for mapping in files:
        listed, image = beginning_at.get(mapping.start), latest.get(mapping.path)
        if image is None or (listed and not _continues(image, listed, mapping)):
            listed = listed or ListedModule(mapping.start, 0, mapping.path)
            file_start = mapping.offset if listed.build_id or listed.short_id else 0
            # Breakpad puts a library's SONAME in place of its file's name, or after an archive's.
            path = listed.path if file_start else mapping.path
            image = ModuleImage(listed, path, mapping.start, listed.base + listed.size, file_start)
            images.append(image)
            latest[mapping.path] = image
        if mapping.offset >= image.file_start:
            image.mappings.append(mapping._replace(offset=mapping.offset - image.file_start))
            image.end = max(image.end, mapping.end)
    for image in images:
        if image.mappings and image.path != VDSO:
            image.end = max(image.end, _end_of_bss(image.mappings[-1], maps))
    return sorted(images, key=lambda image: image.start)


def _continues(image: ModuleImage, listed: ListedModule, mapping: ProcessMapping) -> bool:
    """Breakpad lists a module for each run of mappings that it merges, so a file may have several.

    A further one has no id, unless it starts with the ELF header again. That happens where lld has
    put the start of several segments in the first page of a small file.
    """
    ids = listed.build_id, listed.short_id
    if mapping.offset != image.file_start:
        return not any(ids)
    is_same_file = not any(ids) or ids == (image.listed.build_id, image.listed.short_id)
    return is_same_file and mapping.start - image.start <= _MOST_SEGMENTS * _LARGEST_PAGE


def _end_of_bss(last: ProcessMapping, maps: MemoryMap) -> int:
    """What does not fit in the last page of the file's data gets an anonymous mapping."""
    after = maps.find(last.end)
    return after.end if after and after.path in ("", "[anon:.bss]") else last.end


def bias_from_base(
    base: int, build_id: str, code: Sequence[LinkedSegment], symbolizer: SymbolProvider
) -> int:
    """The load bias of a build whose ELF header lay at `base`."""
    displacement = code[0].displacement
    if displacement < _LARGEST_PAGE:
        return base  # the usual library or program, which is linked from address 0 on
    if base <= code[0].address:
        return 0  # it runs where it was linked
    # Either the file is linked from a higher address, as Go's are, or lld has left a page or two
    # before the code. The place of the stored file's ELF header decides.
    places = {displacement - count * page for page in PAGE_SIZES for count in range(3)} | {0}
    blocks = sorted(place // BLOCK_SIZE for place in places if place >= 0)
    found = symbolizer.loaded_blocks(BlocksRequest(build_id, blocks))
    headers = [c.address for c in found.constants if c.data.startswith(MAGIC)] if found else []
    return base - min(headers, default=0)
