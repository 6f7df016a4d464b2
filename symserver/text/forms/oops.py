"""` xfs_buf_read_map+0x5c/0x2a0 [xfs]`, from the kernel's log."""

from symserver.text.form import BUILD_ID, HEX, KERNEL, Form, FrameSite, pattern

_FRAME = pattern(
    rf"(?<![\w.$])([\w.$]++)\+0x({HEX})/0x({HEX})(?:\s++\[([\w-]++)(?: ({BUILD_ID}))?\])?"
)
# These labels precede the instruction that was running, which is not a return address.
_PROGRAM_COUNTER = pattern(r"\b(?:[RE]?IP:|NIP[: ]|e?pc ?:|PC is at|PSW ?:|WARNING: )")
_KERNEL_ID = pattern(r"\s([0-9a-f]{40})\s*+$")
_REPORT_EDGES = ("[ cut here ]", "[ end trace ", "Linux version ")


class Oops(Form):
    name = "kernel"
    _interrupted: tuple[str, int] | None = None

    def read(self, line: str) -> FrameSite | None:
        match = _FRAME.search(line) if "/0" in line else None
        if not match:
            if any(edge in line for edge in _REPORT_EDGES):
                self.start_report()
                self._interrupted = None
            elif " Comm: " in line and (stated := _KERNEL_ID.search(line)):
                self.declare(KERNEL, stated[1])
            return None
        place = match[1], int(match[2], 16)
        if match[5]:
            self.declare(match[4], match[5])
        is_marked = line.startswith(" (P)", match.end())  # arm64's mark for an exception's pc
        if is_marked or _PROGRAM_COUNTER.search(line, 0, match.start()):
            self._interrupted = place
        return FrameSite(
            span=match.span(),
            module=match[4] or KERNEL,
            symbol=place[0],
            offset=place[1],
            size=int(match[3], 16),
            # The call trace repeats the interrupted instruction among its return addresses. An
            # offset of 0 is none either, since no call precedes a function's first byte.
            is_return=place != self._interrupted and place[1] > 0,
            is_kernel=True,
        )
