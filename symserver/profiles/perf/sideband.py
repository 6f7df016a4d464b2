"""The first pass over perf.data, which reads mappings, forks and thread names into a timeline."""

import os
import struct
from collections import Counter, defaultdict

from indexer.base.text import path_text, to_text
from symserver.local_files.recorded_files import Inode
from symserver.process.model import (
    VDSO,
    ProcessMapping,
    ProcessModule,
    listed_mapping,
    names_a_file,
)
from symserver.process.perf.lines import PERF_KERNEL
from symserver.process.vdso import vdso_id_of_kernel
from symserver.profiles.jit.files import DumpMapping, pid_of_jitdump
from symserver.profiles.mappings import kernel_mapping, user_mapping
from symserver.profiles.perf.counters import Counters
from symserver.profiles.perf.events import Event, word_at
from symserver.profiles.perf.file import (
    KERNEL_MODE,
    MODE_MASK,
    USER_MODE,
    PerfFile,
    c_string,
)
from symserver.profiles.perf.records import SAMPLE
from symserver.profiles.perf.timeline import Timeline

_MMAP, _LOST, _COMM, _FORK, _MMAP2, _LOST_SAMPLES, _KSYMBOL = 1, 2, 3, 7, 10, 13, 17
# This one bit of `misc` means different things in mmap, comm and fork records.
_IS_DATA = _IS_EXEC = _WAS_RUNNING = 1 << 13
_HAS_BUILD_ID = 1 << 14
_UNREGISTERED = 1


class Sideband:
    def __init__(self, file: PerfFile) -> None:
        self._file = file
        self.inodes = defaultdict[str, set[Inode]](set)
        self._vdso_id: str | None = None
        self.timeline = Timeline()
        self.jitdumps: dict[int, DumpMapping] = {}  # by process
        self.sample_counts = Counter[Event]()
        changes = []
        lost = Counter[int]()
        counters = Counters(file)
        for position, (kind, misc, record) in enumerate(file.records()):
            if kind == SAMPLE:
                if (event := file.event_of(kind, record)).has_counts:
                    self.sample_counts.update(each for each, _ in counters.growth(event, record))
                else:
                    self.sample_counts[event] += 1
            elif kind in (_LOST, _LOST_SAMPLES):
                lost[kind] += word_at(record, 8 if kind == _LOST else 0)
            elif kind in (_COMM, _FORK, _KSYMBOL) or (
                kind in (_MMAP, _MMAP2) and not misc & _IS_DATA
            ):
                time = file.event_of(kind, record).time_of_other(record)
                changes.append((position if time is None else time, kind, misc, bytes(record)))
        changes.sort(key=lambda change: change[0])
        for change in changes:
            self._apply(*change)
        self.notes = [
            f"{path_text(path)}: several files had this path during the recording, and all are"
            " taken for one build: record with --buildid-mmap"
            for path, inodes in self.inodes.items()
            if len({inode.number for inode in inodes}) > 1
        ]
        if lost.total():  # perf may report one loss in both ways
            self.notes.append(f"perf lost {max(lost.values())} records while it was recording")

    def _apply(self, time: int, kind: int, misc: int, record: bytes) -> None:
        if kind == _COMM:
            pid, tid = struct.unpack_from("<II", record)
            self.timeline.rename(time, tid, to_text(c_string(record[8:])))
            if misc & _IS_EXEC:
                self.timeline.execute(time, pid)
        elif kind == _FORK:
            pid, parent_pid, tid, parent_tid = struct.unpack_from("<4I", record)
            self.timeline.copy_name(time, tid, parent_tid)
            if pid != parent_pid and not misc & _WAS_RUNNING:
                self.timeline.copy_image(time, pid, parent_pid)
        elif kind == _KSYMBOL:
            start, size, _, flags = struct.unpack_from("<QIHH", record)
            if not flags & _UNREGISTERED:
                code, name = ProcessModule("kernel_module", "[bpf]"), to_text(c_string(record[16:]))
                self.timeline.map_kernel(time, ProcessMapping(start, start + size, 0, code, name))
        else:
            self._map(time, kind, misc, record)

    def _map(self, time: int, kind: int, misc: int, record: bytes) -> None:
        pid, start, size, offset = struct.unpack_from("<I4x3Q", record)
        path = os.fsdecode(c_string(record[32 if kind == _MMAP else 64 :]))
        listed = self._file.build_ids.get(
            PERF_KERNEL if path.startswith(PERF_KERNEL) else path, set()
        )
        build_id = min(listed, default=None)
        is_ambiguous = len(listed) > 1
        if kind == _MMAP2 and misc & _HAS_BUILD_ID:
            length, padded = struct.unpack_from("<B3x20s", record, 32)
            if any(padded[:length]):
                build_id, is_ambiguous = padded[:length].hex(), False
        elif kind == _MMAP2 and names_a_file(path) and not path.startswith("/dev/"):
            self.inodes[path].add(Inode(*struct.unpack_from("<IIQQ", record, 32)))
        if path.startswith(PERF_KERNEL) and is_ambiguous:
            build_id = None
        elif path.startswith(PERF_KERNEL) and build_id:
            self._vdso_id = vdso_id_of_kernel(build_id)
        elif path == VDSO:
            # --buildid-mmap omits the vDSO's id, so it is inferred from the kernel's. A 32-bit
            # process has another vDSO, whose id is not known.
            build_id = (build_id or self._vdso_id) if start >> 32 else None
        mapping = listed_mapping(start, start + size, offset, build_id, path)
        is_kernel = misc & MODE_MASK == KERNEL_MODE
        mapping = kernel_mapping(mapping) if is_kernel else user_mapping(pid, mapping)
        if is_ambiguous and not path.startswith(PERF_KERNEL):
            reason = f"{len(listed)} builds had this path: record with --buildid-mmap."
            mapping = mapping._replace(module=ProcessModule("opaque", path, reason=reason))
        if is_kernel:
            self.timeline.map_kernel(time, mapping)
        elif misc & MODE_MASK == USER_MODE:
            if pid_of_jitdump(path) is not None:
                self.jitdumps[pid] = DumpMapping(path, time)
            self.timeline.map(time, pid, mapping)
