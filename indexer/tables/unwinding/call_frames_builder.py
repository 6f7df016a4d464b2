"""Collects a build's call frame information from its files, and keeps it as a derived file."""

import contextlib

import msgspec

from indexer.base.errors import LimitError, MalformedError
from indexer.dwarf.cfi.entries import FrameSection, read_search_table
from indexer.dwarf.cfi.known_code import find_known_code
from indexer.elf.file import PF_X, PT_LOAD, ElfFile
from indexer.elf.identity import FileFormat
from indexer.elf.image import Image
from indexer.elf.pclntab import has_go_code
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables.build_reader import BuildReader
from indexer.tables.debug_file import DebugFile
from indexer.tables.jobs import with_reader
from indexer.tables.unwinding import call_frames
from indexer.tables.unwinding.call_frames import (
    CallFrameInfo,
    CodeSegment,
    IndexedSection,
    encode_index,
)
from indexer.tables.unwinding.go_frames import collect_go_frames

_PT_GNU_EH_FRAME = 0x6474E550


def cache_key(manifest: Manifest) -> str:
    # The first release shares a blob with fewer fields, and the final "-2" keeps the two apart.
    return f"{manifest.revision}-cfi-{call_frames.VERSION}-2"


def derive(storage: Storage, manifest: Manifest) -> bytes:
    """The job that a worker runs. It returns the encoded blob, and also keeps it in the cache."""

    def work(reader: BuildReader) -> bytes:
        debug_file = manifest.primary if manifest.format == FileFormat.ELF else None
        digests = dict.fromkeys(filter(None, (manifest.executable, debug_file)))
        if manifest.executable is None:
            return call_frames.encode(CallFrameInfo())
        return call_frames.encode(collect(*map(reader.file, digests)))

    blob = with_reader(storage, manifest, work).value
    storage.derived.keep(cache_key(manifest), blob)
    return blob


def collect(executable: DebugFile, *debug_files: DebugFile) -> CallFrameInfo:
    elf = executable.elf
    code = (s for s in elf.segments if s.type == PT_LOAD and s.flags & PF_X)
    info = CallFrameInfo(
        machine=elf.machine,
        word_size=elf.word_size,
        has_executable=True,
        segments=[CodeSegment(s.offset, s.address, s.file_size) for s in code],
    )
    if elf.big_endian:  # only little-endian processors can be unwound
        return info
    info.known_code = find_known_code(elf) or msgspec.UNSET
    try:
        _add_eh_frame(info, elf)
    except MalformedError:
        info.is_damaged = True
    with contextlib.suppress(MalformedError):  # the table of Go before 1.17 says too little
        if has_go_code(elf):
            info.go = collect_go_frames(elf)
    # The executable's own section is tried if the debug file's is damaged. That damage is then not
    # held against the build, or storing a debug file would end stacks that were whole without it.
    was_damaged = info.is_damaged
    for file in debug_files:
        if _add_debug_frame(info, file):
            return info
        info.is_damaged = was_damaged
    _add_debug_frame(info, executable)
    return info


def _add_debug_frame(info: CallFrameInfo, file: DebugFile) -> bool:
    """Returns whether the file has the section, and nothing is damaged."""
    try:
        if not (source := file.named(".debug_frame")).size:
            return False
        _add_by_scanning(info, source.read(0, source.size), None)
    except (MalformedError, LimitError):
        info.is_damaged = True
    return not info.is_damaged


def _add_eh_frame(info: CallFrameInfo, elf: ElfFile) -> None:
    section = elf.section(".eh_frame")
    header = next((s for s in elf.segments if s.type == _PT_GNU_EH_FRAME and s.file_size), None)
    if header is not None:
        # A damaged search table does no harm if .eh_frame can be scanned instead.
        with contextlib.suppress(*[MalformedError] if section else []):
            image = Image(elf)
            cursor = image.cursor(header.address, ".eh_frame_hdr")
            address, table = read_search_table(cursor, header.address, info.word_size)
            is_section = section is not None and section.address == address
            source = elf.stored(section) if section and is_section else elf.loaded_at(address)
            if not all(0 <= fde - address < source.size for _, fde in table):
                raise MalformedError(".eh_frame_hdr points outside .eh_frame")
            if table:
                index = encode_index((start, fde - address) for start, fde in table)
                info.sections.append(IndexedSection(address, source.read(0, source.size), index))
                return
    if section is not None:
        _add_by_scanning(info, elf.stored(section).read(0, section.size), section.address)


def _add_by_scanning(info: CallFrameInfo, data: bytes, address: int | None) -> None:
    entries = []
    try:
        for offset, fde in FrameSection(data, address, info.word_size).scan():
            # The linker leaves the FDEs of functions that it dropped, at address 0.
            if fde.start and any(0 <= fde.start - s.address < s.size for s in info.segments):
                entries.append((fde.start, offset))
    except MalformedError:
        info.is_damaged = True
    info.sections.append(IndexedSection(address, data, encode_index(entries)))
