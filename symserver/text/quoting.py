"""Decodes the values of a log record, and writes changes back without touching any other byte."""

import bisect
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import msgspec

# JSON's escapes, and those that logfmt gets from Go's `strconv.Quote`.
_ESCAPE = re.compile(
    r"\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"
    r"|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\U000[0-9a-fA-F]{5}"
    r'|\\["\\/abfnrtv]'
)
_LETTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_NUMBER = re.compile(r"\d+")


class Edit(msgspec.Struct, frozen=True, gc=False):
    start: int
    end: int
    text: str


class RecordValue(ABC):
    """A value in a record. It lies in a line of the log, or else in the text of another value."""

    def __init__(self, raw: str, start: int, within: "RecordValue | None") -> None:
        self.raw = raw
        self.start = start
        self.within = within
        self.text = self._decode()

    @abstractmethod
    def _decode(self) -> str: ...

    @abstractmethod
    def encode(self, edit: Edit) -> Edit:
        """Turns an edit of `text` into the edit of `raw` that has the same effect."""


class QuotedValue(RecordValue):
    """`raw` is what stands between the quotes."""

    def _decode(self) -> str:
        return _ESCAPE.sub(_unescape, self.raw)

    def encode(self, edit: Edit) -> Edit:
        escaped = json.dumps(edit.text)[1:-1]
        return Edit(self._raw_position(edit.start), self._raw_position(edit.end), escaped)

    def _raw_position(self, position: int) -> int:
        ends, shrinkage = self._escapes
        return position + shrinkage[bisect.bisect_right(ends, position) - 1]

    @cached_property
    def _escapes(self) -> tuple[list[int], list[int]]:
        """Where in `text` each escape ends, and by how much `raw` is longer up to there."""
        ends, shrinkage = [0], [0]
        for escape in _ESCAPE.finditer(self.raw):
            shrinkage.append(shrinkage[-1] + len(escape[0]) - 1)
            ends.append(escape.end() - shrinkage[-1])
        return ends, shrinkage


class BareValue(RecordValue):
    """A logfmt value without quotes. It gets them when it is edited, since it then has spaces."""

    def _decode(self) -> str:
        return self.raw

    def encode(self, edit: Edit) -> Edit:
        return Edit(0, len(self.raw), json.dumps(apply_edits(self.raw, [edit])))


class ByteArrayValue(RecordValue):
    """`27,91,48,109`, which is how journalctl writes a message that has colours."""

    def _decode(self) -> str:
        return bytes(map(int, self.raw.split(","))).decode("utf-8", "surrogateescape")

    def encode(self, edit: Edit) -> Edit:
        first, last = self._bytes_before[edit.start], self._bytes_before[edit.end] - 1
        numbers = ",".join(map(str, edit.text.encode("utf-8", "surrogateescape")))
        return Edit(self._numbers[first][0], self._numbers[last][1], numbers)

    @cached_property
    def _numbers(self) -> list[tuple[int, int]]:
        return [number.span() for number in _NUMBER.finditer(self.raw)]

    @cached_property
    def _bytes_before(self) -> list[int]:
        counts = [0]
        for character in self.text:
            counts.append(counts[-1] + len(character.encode("utf-8", "surrogateescape")))
        return counts


class Passage(msgspec.Struct, frozen=True, gc=False):
    """One line of crash text. It is a line of the log, or a line of a value in a record."""

    text: str
    end: str = ""  # the line end that follows it, if any does
    start: int = 0
    within: RecordValue | None = None

    def replaced_by(self, text: str) -> Edit:
        """The edit of the log's line that puts `text` in this passage's place."""
        if self.within is None:
            return Edit(self.start, self.start + len(self.text), text)
        # What does not change keeps its own escapes. At least one character is replaced, because
        # an array of bytes has no place between two numbers.
        most = min(len(self.text), len(text)) - 1
        head = _shared_length(self.text, text, most)
        tail = _shared_length(self.text[::-1], text[::-1], most - head)
        end = self.start + len(self.text) - tail
        edit = Edit(self.start + head, end, text[head : len(text) - tail])
        value: RecordValue | None = self.within
        while value:
            edit = value.encode(edit)
            edit = Edit(value.start + edit.start, value.start + edit.end, edit.text)
            value = value.within
        return edit


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """The edits must be in order, and must not overlap."""
    pieces, position = [], 0
    for edit in edits:
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join(pieces) + text[position:]


def _shared_length(one: str, other: str, most: int) -> int:
    if other.startswith(one[:most]):
        return most
    return next(at for at in range(most) if one[at] != other[at])


def _unescape(escape: re.Match[str]) -> str:
    letter, digits = escape[0][1], escape[0][2:]
    if not digits:
        return _LETTERS.get(letter, letter)
    if "\\" in digits:  # a surrogate pair
        return str(json.loads(f'"{escape[0]}"'))
    code = int(digits, 16)
    if letter == "x" and code >= 0x80:  # a byte that is not UTF-8
        return chr(0xDC00 + code)
    return "\ufffd" if 0xD800 <= code < 0xE000 else chr(code)
