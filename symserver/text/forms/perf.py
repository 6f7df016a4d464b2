"""`13881 [unknown] (/srv/app)`, from `perf script`."""

from collections import defaultdict, deque
from collections.abc import Sequence

from symserver.process.maps import MapEntry
from symserver.text.form import (
    BUILD_ID,
    FIRST_KERNEL_ADDRESS,
    HEX,
    KERNEL,
    Form,
    FrameSite,
    function_of,
    pattern,
    place_in,
    place_of,
)
from symserver.wire.traces import TraceLine

_TAIL = pattern(rf"(?:\[unknown\]|\+0x({HEX})) \(([/\[][^()]*+(?:\(deleted\))?)\)\s*+$")
_SAMPLE = pattern(r"\d\.\d{6,9}:\s++(?:\d++\s++)?\S{1,200}:(?=\s)")
# A log's prefix may look like hex ("Dec 25"), so the surest signs come first: perf's own tab, a
# place just before a name without spaces, and the start of the text.
_ADDRESSES = (
    pattern(rf"\t *+({HEX}) (?=\S)"),
    pattern(rf"(?<!\S)({HEX}) (?=\S++$)"),
    pattern(rf"(?:^|(?<=:)) ++({HEX}) (?=\S)"),
)
# What --inline and -F +srcline put between the frames of one stack.
_WITHIN_STACK = pattern(r"(?:\(inlined\)|:\d++|\S\[[0-9a-f]++\])$")
_MMAP = pattern(rf"\[0x({HEX})\(0x({HEX})\) @ (?:0x)?({HEX})(?: <({BUILD_ID})>)?[^\[\]]*+\]: \S++ ")
_KERNEL_MODULE = "[kernel.kallsyms]"
_MAPPINGS_KEPT = 256  # of each file


class Perf(Form):
    name = "perf"
    hides_signals = False  # frame pointers skip the interrupted frame; by CFI perf has stepped back

    def __init__(self, maps: Sequence[MapEntry]) -> None:
        super().__init__(maps)
        self._mapped = defaultdict[str, deque[MapEntry]](lambda: deque(maxlen=_MAPPINGS_KEPT))
        self._was_kernel: bool | None = None  # the frame before, in this stack

    def read(self, line: str) -> FrameSite | None:
        tail = _TAIL.search(line)
        sample = _SAMPLE.search(line)
        bounds = (sample.end() if sample else 0, tail.start() + 1 if tail else 0)
        head = next(filter(None, (address.search(line, *bounds) for address in _ADDRESSES)), None)
        if not tail or not head:
            if "PERF_RECORD_MMAP" in line:
                self._note_mapping(line)
            if sample or not _WITHIN_STACK.search(line):
                self._was_kernel = None
            return None
        address, module = int(head[1], 16), tail[2]
        is_kernel = address >= FIRST_KERNEL_ADDRESS
        is_return = not sample and self._was_kernel == is_kernel
        self._was_kernel = None if sample else is_kernel
        site = FrameSite(
            span=(head.start(1), len(line.rstrip())),
            module=module,
            kind="runtime" if sample or is_kernel or module[0] == "[" else "file_offset",
            offset=address,
            is_return=is_return,
            address=address,
            is_kernel=is_kernel,
            label=head[1],
        )
        if is_kernel:
            site.module = KERNEL if module == _KERNEL_MODULE else module.strip("[]")
            if tail[1]:
                site.symbol, site.offset = line[head.end() : tail.start()], int(tail[1], 16)
                site.kind = "virtual"
        elif site.kind == "runtime":
            given = [entry for entry in self.maps if entry.path == module]
            place_in([*self._mapped.get(module, ()), *given], site)
        return site

    def _note_mapping(self, line: str) -> None:
        if match := _MMAP.search(line):
            start, size, offset = (int(number, 16) for number in match.group(1, 2, 3))
            path = line[match.end() :].strip()
            self._mapped[path].appendleft(MapEntry(start, start + size, "r-xp", offset, path))
            if match[4]:
                module = KERNEL if path.startswith(_KERNEL_MODULE) else path
                if self.build_ids.get(module, match[4].lower()) != match[4].lower():
                    self.build_ids = dict(self.build_ids)  # the other files are still mapped
                self.build_ids[module] = match[4].lower()

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        tail = _TAIL.search(text)
        offset = f"+{answer.symbol.offset:#x}" if answer.symbol else ""
        lines = []
        for frame in answer.frames:
            module = "inlined" if frame.inlined or not tail else tail[2]
            lines.append(f"{site.label} {function_of(frame)}{offset} ({module}) {place_of(frame)}")
        return [line.rstrip() for line in lines]
