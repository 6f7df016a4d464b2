"""`0x4116fc : xmemdup+0x1c/0x40 [/bin/ls]` or `0x4116fc [/bin/ls+0x116fc]`, from SystemTap."""

from indexer.base.text import printable
from symserver.process.model import FIRST_KERNEL_ADDRESS
from symserver.text.form import HEX, KERNEL, Form, FrameSite, function_of, location_of, pattern
from symserver.wire.crashes.traces import TraceLine

_FRAME = pattern(
    rf"\b0x({HEX})\s++(?::\s++([\w.$@]++)\+0x({HEX})/0x({HEX})\s++)?"
    rf"\[([^\[\]]+?)(?:\+0x({HEX})(?:/0x{HEX})?)?\]"
)
_BARE_ADDRESS = pattern(rf"\b0x({HEX})(?: \(inexact\))?\s*+$")


class SystemTap(Form):
    name = "systemtap"
    cues = ("0x",)
    hides_signals = True
    _last_address: int | None = None  # of the previous line, if that was a frame

    def parse(self, line: str) -> FrameSite | None:
        match = _FRAME.search(line)
        previous, self._last_address = self._last_address, None
        if not match or not (match[2] or match[6]):
            # A bare address is a frame too, so the frame after it is not the stack's first.
            if (bare := _BARE_ADDRESS.search(line)) and not line[: bare.start()].strip():
                self._last_address = int(bare[1], 16)
            else:
                self.reports.end_stack()
            return None
        self._last_address = address = int(match[1], 16)
        is_kernel = address >= FIRST_KERNEL_ADDRESS or match[5] == "kernel"
        # The user stack under a kernel stack starts where the program was interrupted.
        is_first = previous is None or (previous >= FIRST_KERNEL_ADDRESS and not is_kernel)
        return FrameSite(
            span=match.span(),
            module=KERNEL if match[5] == "kernel" else match[5],
            kind="virtual" if match[2] else "image_offset",
            symbol=match[2],
            offset=int(match[3] or match[6], 16),
            # In a stripped program the size reaches to the next exported symbol, so it is ignored.
            size=int(match[4], 16) if match[2] and is_kernel else None,
            is_return=not is_first,
            address=address,
            is_kernel=is_kernel,
        )

    def needs_next_line(self) -> bool:
        return self._last_address is not None

    def pass_over(self, line: str) -> None:
        self._last_address = None
        self.reports.end_stack()

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        return spell_as_systemtap(answer)


def spell_as_systemtap(answer: TraceLine) -> list[str]:
    module = "kernel" if answer.module == KERNEL else printable(answer.module or "")
    lines = []
    for frame in answer.frames:
        name = function_of(frame)
        if (symbol := answer.symbol) and not frame.inlined:
            if symbol.name.startswith(f"{frame.function}."):
                name = printable(symbol.name)  # the offset counts from `main.cold`, not `main`
            name += f"+{symbol.offset:#x}" + (f"/{symbol.size:#x}" if symbol.size else "")
        lines.append(f"{answer.address} : {name} [{module}]{location_of(frame)}")
    return lines
