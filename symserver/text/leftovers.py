"""Tells the user about the lines that no form could read, so that silence misleads nobody."""

from collections.abc import Iterator

from symserver.text.form import pattern
from symserver.text.forms import FORMS

# Without `0x`, only the widths in which 64-bit addresses are printed count.
_ADDRESS = pattern(r"\b(?:0x[0-9a-f]{4,16}|(?:0000|ffff)[0-9a-f]{12}|(?:5[56]|7f)[0-9a-f]{10})\b")
# With every digit made a zero, a plain search rules most lines out far sooner than the pattern.
_AS_ZEROS = bytes.maketrans(b"123456789abcdefABCDEFX", b"0" * 21 + b"x")


class Leftovers:
    def __init__(self) -> None:
        self.has_frames = False
        self.count = 0
        self._first_line = 0

    def read(self, input_line: int, text: str) -> None:
        """Takes a line that is no frame."""
        shape = text.encode("ascii", "replace").translate(_AS_ZEROS).decode()
        if ("0x0000" in shape or "000000000000" in shape) and _ADDRESS.search(text):
            self.count += 1
            self._first_line = self._first_line or input_line

    def notes(self) -> Iterator[str]:
        if not self.has_frames:
            forms = ", ".join(sorted({form.name for form in FORMS}))
            yield f"no frame was recognised; the forms that symserver reads are {forms}"
        if self.count == 1:
            yield f"1 line with an address was left alone: line {self._first_line}"
        elif self.count:
            count, first = self.count, self._first_line
            yield f"{count} lines with addresses were left alone, from line {first} on"
