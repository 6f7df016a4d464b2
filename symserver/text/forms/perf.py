"""`13881 [unknown] (/srv/app)`, from `perf script`."""

import functools
import re
from collections import defaultdict, deque
from collections.abc import Sequence

from symserver.process.file_layout import NOT_MAPPED, Mapped
from symserver.process.model import (
    FIRST_KERNEL_ADDRESS,
    ProcessMapping,
    ProcessModule,
    mapped_by_module,
    names_a_file,
)
from symserver.process.perf import lines as perf_lines
from symserver.process.perf.addresses import PrintedAddress, convention_of
from symserver.process.perf.lines import PERF_KERNEL
from symserver.text.form import KERNEL, Form, FrameSite, function_of, place_of
from symserver.wire.crashes.traces import TraceLine

_JIT_MAP = re.compile(r"/perf-\d+\.map$")
_MAPPINGS_KEPT = 256  # for each file, so that following a log takes bounded memory


def _is_file(path: str) -> bool:
    return names_a_file(path) and not _JIT_MAP.search(path)


class Perf(Form):
    name = "perf"
    cues = ("[unknown] (", "+0x", "perf_record_mmap", " (/", " ([", " (./")
    # A walk by frame pointers skips the frame that a signal interrupted, and in a walk by call
    # frame information perf has stepped back already.
    hides_signals = False

    def __init__(self, maps: Sequence[ProcessMapping]) -> None:
        super().__init__(maps)
        self._mapped = defaultdict[str, deque[ProcessMapping]](lambda: deque(maxlen=_MAPPINGS_KEPT))
        self._layouts = functools.lru_cache(_MAPPINGS_KEPT)(self._find_layouts)
        self._was_kernel: bool | None = None  # of the previous frame; None at the start of a stack
        self.reports.start_report()  # a recording is one report, and each sample is a stack

    def parse(self, line: str) -> FrameSite | None:
        if not (found := perf_lines.find_frame(line)):
            if "PERF_RECORD_MMAP" in line and (record := perf_lines.parse_mmap(line)):
                self._note_mapping(record[1])
            if self._was_kernel is not None and not perf_lines.continues_stack(line):
                self._was_kernel = None
            return None
        frame, (start, end), is_in_header, task = found
        address, path = frame.address, frame.path or ""
        is_kernel = address >= FIRST_KERNEL_ADDRESS
        if is_in_header or self._was_kernel is None:
            self.reports.end_stack()
        is_return = not is_in_header and self._was_kernel == is_kernel
        self._was_kernel = None if is_in_header else is_kernel
        site = FrameSite(
            span=(start, len(line.rstrip())),
            module=path,
            kind="runtime",
            offset=address,
            is_return=is_return,
            address=address,
            is_kernel=is_kernel,
            function=frame.symbol,
            label=line[start:end],
        )
        if is_kernel:
            site.module = KERNEL if path == PERF_KERNEL else path.strip("[]")
            if frame.offset is not None:
                site.symbol, site.offset, site.kind = frame.symbol, frame.offset, "virtual"
        elif path in self.reports.report.build_ids or _is_file(path):
            # The text mixes processes, so their mappings may overlap. The newest one is taken.
            given = [mapping for mapping in self.maps if mapping.path == path]
            mappings = (*self._mapped.get(path, ()), *given)
            holder = next((m for m in mappings if m.holds(address - is_return)), None)
            offset = frame.file_offset
            if offset is None and holder:
                offset = holder.file_offset(address)
            convention = "runtime" if is_in_header else convention_of(frame, mappings)
            module = ProcessModule("file", path)
            site.mapped = self._layouts(path)
            site.printed = PrintedAddress(module, frame, is_return, convention, offset, task)
        return site

    def needs_next_line(self) -> bool:
        return self._was_kernel is not None

    def _find_layouts(self, path: str) -> Mapped:
        given = (mapping for mapping in self.maps if mapping.path == path)
        return NOT_MAPPED.union(*mapped_by_module([*self._mapped.get(path, ()), *given]).values())

    def _note_mapping(self, mapping: ProcessMapping) -> None:
        self._layouts.cache_clear()
        self._mapped[mapping.path].appendleft(mapping)
        if build_id := mapping.module.build_id:
            module = KERNEL if mapping.path.startswith(PERF_KERNEL) else mapping.path
            known = self.reports.report.build_ids
            self.reports.declare(module, build_id)
            # If the file has changed, earlier frames keep the old id, and other files keep theirs.
            if (current := self.reports.report.build_ids) is not known:
                current.update(known | current)

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        path = perf_lines.module_of_frame(text)
        offset = f"+{answer.symbol.offset:#x}" if answer.symbol else ""
        lines = []
        for frame in answer.frames:
            module = perf_lines.INLINED if frame.inlined else path
            lines.append(f"{site.label} {function_of(frame)}{offset} ({module}) {place_of(frame)}")
        return [line.rstrip() for line in lines]
