"""`@     0x55a2950b119f (unknown)`, from the failure handlers of glog and abseil."""

from symserver.text.form import HEX, LOWEST_CODE_ADDRESS, Form, FrameSite, pattern
from symserver.wire.crashes.traces import TraceLine

# Abseil adds a column for the size of the stack frame.
_FRAME = pattern(
    rf"(?<!\S)(PC: )?@( ++0x({HEX}))(?:  (?:\(unknown\)| *+\d{{1,9}})(?=  \S))?(?: ++|$)"
)
_UNKNOWN = "(unknown)"
_ADDRESS_WIDTHS = (19, 11)  # with the space before it, in programs of 64 and 32 bits


class Glog(Form):
    name = "glog"
    cues = ("@ ",)
    hides_signals = True
    is_ended_by_other_lines = True
    _program_counter: int | None = None

    def parse(self, line: str) -> FrameSite | None:
        match = _FRAME.search(line)
        name = line[match.end() :].rstrip() if match else ""
        is_indented = match and (match[1] or not line[: match.start()][-4:].strip())
        is_padded = match and is_indented and len(match[2]) in _ADDRESS_WIDTHS
        if not match or not (is_padded or name == _UNKNOWN):
            if " received by PID " not in line:  # glog prints this between `PC:` and the stack
                self.reports.interrupt(line)
            return None
        address = int(match[3], 16)
        if match[1]:
            self.reports.end_stack()
        if self.reports.stack is None:
            self._program_counter = address if match[1] else None
        if address < LOWEST_CODE_ADDRESS:
            return None
        label = line[match.start() : match.end()]
        site = self.run_time_site((match.start(), match.end() + len(name)), address, label)
        site.function = None if name in ("", _UNKNOWN) or name.isdigit() else name
        if self._program_counter:
            # A walk by frame pointers goes from the signal trampoline straight to the caller of
            # the interrupted function, so only the address tells which frame was interrupted.
            site.is_return = site.is_caller = address != self._program_counter
        return site

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        label = site.label if site.label.endswith(" ") else site.label + " "
        return [label + each for each in self.descriptions(answer.frames)]
