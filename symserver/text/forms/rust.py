"""`0:     0x55d88046881a - <unknown>`, from a stripped Rust program with RUST_BACKTRACE=full."""

from symserver.text.form import HEX, Form, FrameSite, function_of, pattern, place_of
from symserver.wire.crashes.traces import TraceLine

_FRAME = pattern(rf"(?<!\d)((\d{{1,6}}):\s++0x({HEX}) - )(<unknown>|__restore_rt\b)")


class Rust(Form):
    name = "rust"
    cues = ("<unknown>", "__restore_rt", "stack backtrace:")
    hides_signals = True

    def parse(self, line: str) -> FrameSite | None:
        match = _FRAME.search(line)
        address = int(match[3], 16) if match else 0
        if not match or not address:  # a stack ends with 0x0
            if match or "stack backtrace:" in line:
                self.reports.end_stack()
            return None
        site = self.run_time_site(match.span(), address, match[1])
        site.number = int(match[2])
        if match[4].startswith("_"):
            site.symbol, site.offset, site.kind = match[4], 0, "virtual"
            site.module = "libc.so.6"
        return site

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        lines = []
        for frame in answer.frames:
            lines.append(site.label + function_of(frame))
            if place := place_of(frame):
                lines.append(f"{' ' * len(site.label)}  at {place}")
        return lines
