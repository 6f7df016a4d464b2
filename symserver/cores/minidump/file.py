"""A minidump as a `Dump`: its threads, its exception, and what it copied from `/proc`."""

import os
import re
import struct

from indexer.base.errors import LimitError, MalformedError
from indexer.base.source import ByteSource
from indexer.base.text import to_text
from indexer.elf.dumps.core import AT_SYSINFO_EHDR, CoreThread, MappedFile, is_fault
from indexer.elf.dumps.core_memory import CoreMemory
from symserver.cores.minidump.contexts import LONGEST_CONTEXT, read_context, read_processor
from symserver.cores.minidump.memory import SavedRange, saved_segments
from symserver.cores.minidump.module_list import read_modules
from symserver.cores.minidump.streams import MinidumpStream, Streams, whole_entries
from symserver.process.maps import parse_maps
from symserver.process.model import VDSO, MemoryMap

_THREAD = struct.Struct("<I20xQIIII")
_EXCEPTION = struct.Struct("<I4xII8xQ128xII")
_MISC_INFO = struct.Struct("<4xII")
_HAS_PROCESS_ID = 1
_SIGSTOP, _LAST_SIGNAL = 19, 64
_MOST_THREADS = 100_000
_LONGEST_COMMAND = 4096


class Minidump:
    def __init__(self, source: ByteSource) -> None:
        self.source = source
        streams = self._streams = Streams(source)
        self._processor = read_processor(streams)
        self.architecture = self._processor.name
        self.threads: list[CoreThread] = []
        self.fault_address: int | None = None
        self._has_lost_threads = False
        self._read_exception()
        self.memory = CoreMemory(source, saved_segments(streams, self._read_threads()))
        if not self.threads:
            cause = "it is cut short" if streams.is_truncated else "none has registers"
            raise MalformedError(f"the minidump has no threads: {cause}")
        self.modules = read_modules(streams)
        # The last line is empty unless it was cut short, and then its path would be wrong.
        lines = os.fsdecode(streams.content(MinidumpStream.LINUX_MAPS)).split("\n")[:-1]
        self.maps = MemoryMap().overlaid(sorted(parse_maps(lines), key=lambda each: each.start))
        self.files = [
            MappedFile(each.start, each.end, each.offset, each.path)
            for each in self.maps.mappings
            if each.path.startswith("/")
        ]
        self.pid = self._read_pid()
        self.command = self._read_command()
        self.auxiliary_vector = self._read_auxiliary_vector()
        listed = next((module.base for module in self.modules if module.path == VDSO), None)
        self.vdso_address = self.auxiliary_vector.get(AT_SYSINFO_EHDR, listed)
        self.is_truncated = streams.is_truncated or self._has_lost_threads

    def _read_exception(self) -> None:
        """The thread list may show the crashed thread as it was later, inside the crash handler."""
        # lldb writes an exception for each thread with a signal, even one that it only stopped.
        records = self._streams.records(MinidumpStream.EXCEPTION, _EXCEPTION)
        if record := min(records, key=lambda each: each[1] == _SIGSTOP, default=None):
            thread_id, signal, code, address, context_size, context_at = record
            # A dump that a program asked for has a number here that is no signal's.
            signal = signal if signal <= _LAST_SIGNAL else 0
            is_added = self._add_thread(thread_id, signal, context_at, context_size)
            # lldb gives the pc as the address, but leaves the signal's code 0, as no fault does.
            if is_added and is_fault(signal, code):
                self.fault_address = address % (1 << 8 * self._processor.word_size)

    def _read_threads(self) -> list[SavedRange]:
        """Returns where the stacks lie."""
        crashed = {thread.id for thread in self.threads}
        stacks: list[SavedRange] = []
        for entry in self._streams.entries(MinidumpStream.THREAD_LIST, _THREAD):
            if len(stacks) == _MOST_THREADS:
                raise LimitError(f"the minidump lists more than {_MOST_THREADS} threads")
            thread_id, stack_address, stack_size, stack_at, context_size, context_at = entry
            stacks.append(SavedRange(stack_address, stack_size, stack_at))
            if thread_id not in crashed:
                self._add_thread(thread_id, 0, context_at, context_size)
        return stacks

    def _add_thread(self, thread_id: int, signal: int, offset: int, size: int) -> bool:
        data = self._streams.read(offset, min(size, LONGEST_CONTEXT))
        if (context := read_context(data, self._processor)) is None:
            self._has_lost_threads = True
            return False
        self.threads.append(CoreThread(thread_id, signal, *context))
        return True

    def _read_pid(self) -> int | None:
        flags, pid = next(self._streams.records(MinidumpStream.MISC_INFO, _MISC_INFO), (0, 0))
        if flags & _HAS_PROCESS_ID:
            return pid
        status = self._streams.content(MinidumpStream.LINUX_PROC_STATUS)
        match = re.search(rb"\nTgid:\s+(\d{1,10})\n", status)
        return int(match[1]) if match else None

    def _read_command(self) -> str | None:
        """Crashpad saves no command line, but every writer lists the program first."""
        words = self._streams.content(MinidumpStream.LINUX_CMD_LINE)[:_LONGEST_COMMAND]
        program = self.modules[0].path if self.modules else "??"
        return to_text(words.replace(b"\0", b" ")).strip() or program

    def _read_auxiliary_vector(self) -> dict[int, int]:
        entry = struct.Struct("<QQ" if self._processor.word_size == 8 else "<II")
        return dict(whole_entries(self._streams.content(MinidumpStream.LINUX_AUXV), entry))
