"""Reads the frames that no form takes because there is nothing to resolve. Signatures need them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from symserver.text.form import HEX, Form, pattern
from symserver.text.reports import Stack

_NUMBER = r"(?P<number>\d{1,6})"
_ADDRESS = rf"0x(?P<address>{HEX})"
_HEAD = rf"#{_NUMBER}\s++{_ADDRESS}"
_NO_ADDRESS = "(?P<address>)"
# Each pattern is listed with the form whose stacks such a frame stands in.
_PATTERNS = (
    ("systemd", pattern(rf"{_HEAD} (?P<name>)n/a \(n/a")),
    ("sanitizer", pattern(rf"{_HEAD}\s++(?:in (?P<name>.++)|\(<unknown module>)")),
    ("llvm", pattern(rf"#{_NUMBER} (?=0x00){_ADDRESS} (?P<name>[^\s(].*+|\(anonymous.++)")),
    ("chromium", pattern(rf"#{_NUMBER} {_ADDRESS} (?P<name>[^\s(].*+|\(anonymous.++)")),
    # ThreadSanitizer prints no address, and neither does gdb for an inlined call.
    ("sanitizer", pattern(rf"^\s*+#{_NUMBER}\s++(?=.*:\d|<signal){_NO_ADDRESS}(?P<name>.++)")),
    ("rust", pattern(rf"(?<!\S){_NUMBER}:\s++{_ADDRESS} - (?P<name>(?!<unknown>).++)")),
    ("rust", pattern(rf"(?<=\s\s){_NUMBER}: {_NO_ADDRESS}(?P<name>[\w<&]\S*::.++|\w++$)")),
)
_MODULE = re.compile(r"(?: \((?:BuildId: \w++|[^()]+\+0x\w++)\)){1,2}$")
_GDB_ARGUMENTS = re.compile(r" \((?:\w++=|\)|this=)")
_PLACE = re.compile(
    r" (?:<null>|(?=[^\s():]*[./])(?P<file>[^\s():]++)(?::(?P<line>\d{1,9})(?::\d++)?)?)$"
)


class TextName(NamedTuple):
    function: str | None
    file: str | None = None
    line: int | None = None


class NamedFrame(NamedTuple):
    input_line: int
    form: Form
    stack: Stack
    name: TextName
    address: int | None


def split_name(text: str) -> TextName:
    """Takes apart what a sanitizer or gdb prints after a frame's address."""
    text = _MODULE.sub("", text.strip())
    place = _PLACE.search(text)
    function = _GDB_ARGUMENTS.split(text[: place.start()] if place else text, 1)[0]
    return TextName(
        None if function in ("", "??") else function,
        place["file"] if place else None,
        int(place["line"]) if place and place["line"] else None,
    )


def find_named_frame(line: str) -> tuple[str, re.Match[str]] | None:
    """Gives the form's name, and the match."""
    if "#" not in line and ": " not in line:
        return None
    return next(((form, match) for form, each in _PATTERNS if (match := each.search(line))), None)


class NamedFrameReader:
    def __init__(self, forms: Sequence[Form]) -> None:
        self._forms = {form.name: form for form in forms}
        self._previous: tuple[int, str, str, Stack] | None = None

    def read(self, input_line: int, line: str) -> NamedFrame | None:
        previous, self._previous = self._previous, None
        if not (found := find_named_frame(line)):
            return None
        form, match = self._forms[found[0]], found[1]
        number, address = int(match["number"]), match["address"]
        # Our own output gives an inlined call the number and the address of its caller.
        if previous and previous[:2] == (number, address) and previous[2] != match["name"]:
            stack = form.reports.stack = previous[3]
        else:
            # A form has already noted the number of a line that starts as its own frames do.
            is_noted = match[0].startswith("#") and address
            prefix = line[: match.start()]
            stack = form.reports.add_frame(prefix, None if is_noted else number, "", None)
        self._previous = number, address, match["name"], stack
        name = split_name(match["name"] or "")
        return NamedFrame(input_line, form, stack, name, int(address, 16) if address else None)
