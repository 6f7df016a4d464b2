"""The notes of a Linux core file: threads, the signal, and the mapped files.

The layouts are those of the kernel's elf_prstatus, elf_prpsinfo, siginfo and fill_files_note.
"""

import os
import struct
from typing import NamedTuple

from indexer.arch import UNWINDABLE
from indexer.arch.model import UnwindableArchitecture
from indexer.base.errors import LimitError, MalformedError
from indexer.base.source import ByteSource
from indexer.base.text import to_text
from indexer.elf.core_memory import CoreMemory
from indexer.elf.file import ET_CORE, PT_NOTE, ElfFile, Section, Segment

_NT_PRSTATUS, _NT_PRPSINFO, _NT_AUXV = 1, 3, 6
_NT_SIGINFO, _NT_FILE = 0x53494749, 0x46494C45
_AT_SYSINFO_EHDR = 33
_FAULTS = (4, 7, 8, 11)  # SIGILL, SIGBUS, SIGFPE, SIGSEGV
_SI_KERNEL = 0x80
# A thread's notes take up to 12 KB.
_MOST_NOTE_BYTES = 1 << 30
# Twice the highest vm.max_map_count that distributions set. A compressed core may claim any count.
_MOST_MAPPINGS = 1 << 21


class CoreThread(NamedTuple):
    id: int
    signal: int
    registers: dict[str, int]


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class _CoreElf(ElfFile):
    def _read_sections(self, offset: int, size: int, count: int, names_at: int) -> list[Section]:
        """Only the first matters, for a count of segments, and a truncated core has lost it."""
        try:
            return super()._read_sections(offset, size, 1, 0)
        except MalformedError:
            return []

    def _read_segments(self, offset: int, size: int, count: int) -> list[Segment]:
        _check_mappings(count)
        return super()._read_segments(offset, size, count)


def _check_mappings(count: int) -> None:
    if count > _MOST_MAPPINGS:
        raise LimitError(f"the core lists {count} mappings, and the limit is {_MOST_MAPPINGS}")


def _unwindable_architecture(elf: ElfFile) -> UnwindableArchitecture:
    found = elf.architecture
    if (
        isinstance(found, UnwindableArchitecture)
        and found.word_size == elf.word_size
        and not elf.big_endian
    ):
        return found
    *others, last = (each.title for each in UNWINDABLE.values())
    raise MalformedError(
        f"a core of machine {elf.machine}: only {', '.join(others)} and {last} can be unwound"
    )


class Core:
    def __init__(self, source: ByteSource) -> None:
        elf = self._elf = _CoreElf(source)
        if elf.type != ET_CORE:
            raise MalformedError("an ELF file, but not a core")
        self._processor = _unwindable_architecture(elf)
        self.architecture = self._processor.name
        self.memory = CoreMemory(source, elf.segments)
        self.is_truncated = any(
            segment.file_size and segment.offset + segment.file_size > source.size
            for segment in elf.segments
        )
        self.threads: list[CoreThread] = []  # the one that took the signal is written first
        self.files: list[MappedFile] = []
        self.pid: int | None = None
        self.command: str | None = None
        self.fault_address: int | None = None
        self.vdso_address: int | None = None
        try:
            self._read_notes()
        except struct.error:
            raise MalformedError("one of the core's notes is too short") from None
        if not self.threads:
            cause = "it is cut short before its notes" if self.is_truncated else "it lists none"
            raise MalformedError(f"the core has no threads: {cause}")

    def _read_notes(self) -> None:
        elf = self._elf
        elf.sections = []  # or one that claims to hold notes would be read instead
        elf.segments = [
            segment._replace(file_size=min(segment.file_size, elf.source.size - segment.offset))
            for segment in elf.segments
            if segment.type == PT_NOTE and segment.offset < elf.source.size
        ]
        if sum(segment.file_size for segment in elf.segments) > _MOST_NOTE_BYTES:
            raise MalformedError("the core's notes are impossibly large")
        readers = {
            _NT_PRSTATUS: self._read_thread,
            _NT_PRPSINFO: self._read_process,
            _NT_AUXV: self._read_auxiliary_vector,
            _NT_SIGINFO: self._read_signal,
            _NT_FILE: self._read_files,
        }
        for note in elf.notes():
            if note.owner == b"CORE" and note.type in readers:
                readers[note.type](note.content)

    def _read_thread(self, note: bytes) -> None:
        count = len(self._processor.core_registers)
        layout = self._elf.layout(f"12xH10xI44x{count}I", f"12xH18xI76x{count}Q")
        signal, thread_id, *values = layout.unpack_from(note)
        registers = dict(zip(self._processor.core_registers, values, strict=True))
        self.threads.append(CoreThread(thread_id, signal, registers))

    def _read_process(self, note: bytes) -> None:
        self.pid, command = self._elf.layout("12xI28x80s", "24xI28x80s").unpack_from(note)
        self.command = to_text(command.partition(b"\0")[0]).strip()

    def _read_auxiliary_vector(self, note: bytes) -> None:
        entry = self._elf.layout("II", "QQ")
        values = dict(entry.iter_unpack(note[: len(note) - len(note) % entry.size]))
        self.vdso_address = values.get(_AT_SYSINFO_EHDR)

    def _read_signal(self, note: bytes) -> None:
        signal, code, address = self._elf.layout("i4xiI", "i4xi4xQ").unpack_from(note)
        # A signal that a process sent has the sender in that field. gdb writes one for each thread.
        if len(self.threads) == 1 and signal in _FAULTS and 0 < code < _SI_KERNEL:
            self.fault_address = address

    def _read_files(self, note: bytes) -> None:
        header, entry = self._elf.layout("II", "QQ"), self._elf.layout("III", "QQQ")
        count, page_size = header.unpack_from(note)
        _check_mappings(count)
        paths_at = header.size + count * entry.size
        paths = note[paths_at:].split(b"\0", count)
        if len(paths) <= count:
            raise MalformedError("the core's list of mapped files is damaged")
        rows = entry.iter_unpack(note[header.size : paths_at])
        self.files = [
            MappedFile(start, end, page * page_size, os.fsdecode(path))
            for (start, end, page), path in zip(rows, paths, strict=False)
            if start < end and page * page_size < 1 << 63
        ]
