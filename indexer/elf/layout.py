"""Where a build's code lies, in the addresses that its symbols and DWARF use."""

import msgspec

from indexer.elf.file import ET_REL, PF_X, PT_LOAD, SHF_ALLOC, ElfFile

# A relocatable file's sections all start at 0, so we give them addresses of our own. These do not
# begin at 0, where an empty range would look like the end of a DWARF 4 range list.
_FIRST_PLACEMENT = 0x10000
# This gap keeps the address just past a section's end from falling in the next section.
_PLACEMENT_GAP = 0x100
_PAGE_MASK = 0xFFF
_MOST_CODE_MAPPINGS = 16  # keeps a damaged file from making a huge row in the catalog


class Area(msgspec.Struct, frozen=True, array_like=True):
    name: str
    address: int
    size: int


class LoadedRange(msgspec.Struct, frozen=True, array_like=True):
    offset: int
    address: int
    size: int


class CodeLayout(msgspec.Struct, frozen=True):
    relocatable: bool
    code: list[Area]
    image_base: int
    # How file offsets map to addresses. It is None without the executable, because the segments
    # of a separate debug file no longer have the executable's offsets.
    loads: list[LoadedRange] | None
    # True if the addresses are those of one boot of a kernel. Another boot's differ, so a lookup
    # needs the address of a known symbol to work out by how much.
    is_run_time: bool = False


def section_addresses(elf: ElfFile) -> list[int]:
    """Lists each section's address, in the order of the section numbers."""
    if elf.type != ET_REL:
        return [section.address for section in elf.sections]
    addresses = [0] * len(elf.sections)
    free = _FIRST_PLACEMENT
    # Code is placed first, so that stripping other sections does not move it.
    for section in sorted(elf.sections, key=lambda section: not section.is_code):
        if section.flags & SHF_ALLOC and free + section.size < 1 << 63:
            addresses[section.number] = free
            if section.size:
                free += section.size + _PLACEMENT_GAP
    return addresses


def code_areas(elf: ElfFile) -> list[Area]:
    if elf.sections:
        addresses = section_addresses(elf)
        areas = [Area(s.name, addresses[s.number], s.size) for s in elf.sections if s.is_code]
    else:
        segments = (s for s in elf.segments if s.type == PT_LOAD and s.flags & PF_X)
        areas = [Area("", segment.address, segment.memory_size) for segment in segments]
    return [area for area in areas if area.size and area.address + area.size < 1 << 64]


def read_layout(elf: ElfFile, executable: ElfFile | None) -> CodeLayout:
    loads = None
    if executable is not None and executable.type == ET_REL:
        addresses = section_addresses(executable)
        loads = [
            LoadedRange(s.offset, addresses[s.number], s.size)
            for s in executable.sections
            if s.is_code
        ]
    elif executable is not None:
        loads = [
            LoadedRange(s.offset, s.address, s.file_size)
            for s in executable.segments
            if s.type == PT_LOAD
        ]
    # We take the first segment and not the lowest, because vmlinux has its per-CPU data at 0.
    first = next((s.address for s in (executable or elf).segments if s.type == PT_LOAD), 0)
    return CodeLayout(elf.type == ET_REL, code_areas(elf), first & ~_PAGE_MASK, loads)


def code_mappings(elf: ElfFile) -> tuple[tuple[int, int], ...]:
    """The file offset and size of each executable mapping that loading the file may make."""
    loads = [segment for segment in elf.segments if segment.type == PT_LOAD]
    mappings = [(load.offset, load.file_size) for load in loads if load.flags & PF_X]
    # A loader reserves room for the whole image by mapping that much of the first segment.
    if loads and loads[0].flags & PF_X:
        end = max(load.address + load.memory_size for load in loads)
        mappings.append((loads[0].offset, (end - loads[0].address) % (1 << 64)))
    return tuple(mappings) if len(mappings) <= _MOST_CODE_MAPPINGS else ()


def origin_of(layout: CodeLayout) -> int:
    """Where virtual address 0 lies. In a kernel module that is the start of `.text`."""
    if not layout.relocatable or not layout.code:
        return 0
    return next((area for area in layout.code if area.name == ".text"), layout.code[0]).address


def virtual_address(layout: CodeLayout, address: int) -> int:
    """The address as `nm` prints it: in a kernel module, from the start of its section."""
    starts = [area.address for area in layout.code if area.address <= address]
    return address - max(starts, default=0) if layout.relocatable else address
