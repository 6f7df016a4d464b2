"""The notes of a Linux core file: threads, the signal, and the mapped files.

pyelftools reads the process's note. It has no layouts for the kernel's elf_prstatus, siginfo and
auxiliary vector, and it takes 28 times as long as `struct` over the list of mapped files.
"""

import os
import struct
from collections import defaultdict
from typing import NamedTuple

from elftools.construct import ConstructError
from elftools.elf.enums import ENUM_CORE_NOTE_N_TYPE, ENUM_E_MACHINE
from elftools.elf.structs import ELFStructs

from indexer.arch import UNWINDABLE
from indexer.arch.model import UnwindableArchitecture
from indexer.base.errors import LimitError, MalformedError
from indexer.base.source import ByteSource
from indexer.base.text import to_text
from indexer.elf.dumps.core_memory import CoreMemory
from indexer.elf.file import ET_CORE, PT_NOTE, ElfFile, Section, Segment

AT_SYSINFO_EHDR = 33
_FAULTS = (4, 7, 8, 11)  # SIGILL, SIGBUS, SIGFPE, SIGSEGV
_SI_KERNEL = 0x80
# A thread's notes take up to 12 KB, so this allows for some 90,000 threads.
_MOST_NOTE_BYTES = 1 << 30
# This is twice the highest vm.max_map_count that distributions set. The file's size is no bound,
# because a small compressed core can hold any number of entries.
_MOST_MAPPINGS = 1 << 21


class CoreThread(NamedTuple):
    id: int
    signal: int
    registers: dict[str, int]
    # By DWARF number, in the processor's byte order. An x87 register has 10 bytes.
    vector_registers: dict[int, bytes] = {}  # noqa: RUF012 - nothing changes it
    thread_pointer: int | None = None


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class _CoreElf(ElfFile):
    def _read_sections(self, offset: int, size: int, count: int, names_at: int) -> list[Section]:
        """Reads only section 0, which may hold the count of segments. A cut-off core lacks it."""
        try:
            return super()._read_sections(offset, size, 1, 0)
        except MalformedError:
            return []

    def _read_segments(self, offset: int, size: int, count: int) -> list[Segment]:
        _check_mappings(count)
        return super()._read_segments(offset, size, count)


def is_fault(signal: int, code: int) -> bool:
    """Whether a signal has an address. If a process sent it, that field has the sender's pid."""
    return signal in _FAULTS and 0 < code < _SI_KERNEL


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


def _structs(machine: int, word_size: int) -> ELFStructs:
    """The layouts depend on the processor, because some have user ids of 16 bits."""
    structs = ELFStructs(elfclass=8 * word_size)
    structs.create_basic_structs()
    names = {number: name for name, number in ENUM_E_MACHINE.items()}
    structs.create_advanced_structs("ET_CORE", names.get(machine))
    return structs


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
        self.threads: list[CoreThread] = []  # Linux writes the one that took the signal first
        self.files: list[MappedFile] = []
        self.pid: int | None = None
        self.command: str | None = None
        self.fault_address: int | None = None
        self.vdso_address: int | None = None
        self.auxiliary_vector: dict[int, int] = {}
        try:
            self._read_notes()
        except (struct.error, ConstructError):
            raise MalformedError("one of the core's notes is too short") from None
        if not self.threads:
            cause = "it is cut short before its notes" if self.is_truncated else "it lists none"
            raise MalformedError(f"the core has no threads: {cause}")

    def _read_notes(self) -> None:
        elf = self._elf
        elf.sections = []  # otherwise notes() would prefer a section that claims to hold notes
        elf.segments = [
            segment._replace(file_size=min(segment.file_size, elf.source.size - segment.offset))
            for segment in elf.segments
            if segment.type == PT_NOTE and segment.offset < elf.source.size
        ]
        if sum(segment.file_size for segment in elf.segments) > _MOST_NOTE_BYTES:
            raise MalformedError("the core's notes are impossibly large")
        readers = {
            ENUM_CORE_NOTE_N_TYPE["NT_PRSTATUS"]: self._read_thread,
            ENUM_CORE_NOTE_N_TYPE["NT_PRPSINFO"]: self._read_process,
            ENUM_CORE_NOTE_N_TYPE["NT_AUXV"]: self._read_auxiliary_vector,
            ENUM_CORE_NOTE_N_TYPE["NT_SIGINFO"]: self._read_signal,
            ENUM_CORE_NOTE_N_TYPE["NT_FILE"]: self._read_files,
        }
        # A thread's other registers are in the notes between its NT_PRSTATUS and the next one.
        register_notes: dict[int, dict[int, bytes]] = defaultdict(dict)
        for note in elf.notes():
            if note.owner == b"CORE" and note.type in readers:
                readers[note.type](note.content)
            elif note.owner in (b"CORE", b"LINUX"):
                register_notes[len(self.threads) - 1][note.type] = note.content
        for position, thread in enumerate(self.threads):
            self.threads[position] = self._completed(thread, register_notes.pop(position, {}))

    def _completed(self, thread: CoreThread, notes: dict[int, bytes]) -> CoreThread:
        processor = self._processor
        vectors = processor.vectors_in_notes(notes)
        for number, name in processor.optional_registers.items():
            if number in vectors:
                thread.registers[name] = int.from_bytes(vectors[number], "little")
        pointer = processor.thread_pointer(notes, thread.registers)
        return CoreThread(thread.id, thread.signal, thread.registers, vectors, pointer)

    def _read_thread(self, note: bytes) -> None:
        count = len(self._processor.core_registers)
        layout = self._elf.layout(f"12xH10xI44x{count}I", f"12xH18xI76x{count}Q")
        signal, thread_id, *values = layout.unpack_from(note)
        registers = dict(zip(self._processor.core_registers, values, strict=True))
        self.threads.append(CoreThread(thread_id, signal, registers))

    def _read_process(self, note: bytes) -> None:
        if self.pid is not None:  # Linux writes one, and millions would take pyelftools minutes
            return
        process = _structs(self._elf.machine, self._elf.word_size).Elf_Prpsinfo.parse(note)
        self.pid = process.pr_pid
        self.command = to_text(process.pr_psargs.partition(b"\0")[0]).strip()

    def _read_auxiliary_vector(self, note: bytes) -> None:
        entry = self._elf.layout("II", "QQ")
        values = dict(entry.iter_unpack(note[: len(note) - len(note) % entry.size]))
        self.auxiliary_vector = values
        self.vdso_address = values.get(AT_SYSINFO_EHDR)

    def _read_signal(self, note: bytes) -> None:
        signal, code, address = self._elf.layout("i4xiI", "i4xi4xQ").unpack_from(note)
        # gdb writes this note for every thread, and only the first thread's is about the crash.
        if len(self.threads) == 1 and is_fault(signal, code):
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
