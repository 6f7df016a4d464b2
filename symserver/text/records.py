"""Finds the crash text in a log's lines, which may be JSON or logfmt records.

Records are read by their tokens and never parsed whole. That keeps every byte in its place, and it
also works for one line of a pretty-printed record, and for a record that was cut short.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from symserver.text.quoting import BareValue, ByteArrayValue, Passage, QuotedValue, RecordValue

_CONTENT = r'(?>[^"\\]++|\\.)*+'
# A string without its closing quote counts only if an escaped line end shows that it is a report.
_STRING = rf'"(?:{_CONTENT}"|(?=(?>[^"\\]++|\\[^n])*+\\n){_CONTENT}\\?$)'
_JSON_TOKENS = rf"(?>{_STRING}|[\s{{}}\[\],:]|(?:-?\d[\d.eE+-]*+|true|false|null|NaN)\b)"
# A line of a pretty-printed record starts with a key or an element, after any prefix of the log's.
_FRAGMENT = rf'^\s*+(?=")|(?<=\s\s)(?="{_CONTENT}"(?:\s*+:|,?\s*+$))'
_RECORD = re.compile(
    rf'(?P<json>(?:[{{\[]\s*+(?=")|(?P<fragment>{_FRAGMENT})){_JSON_TOKENS}++)'
    rf'|(?<!\S)(?P<key>[^\s="{{]++)=(?P<quoted>{_STRING})'
    r'|(?<!\S)(?P<bare_key>[\w.@-]++)=(?P<bare>[^\s"]*+)(?!\S)'
)
_BYTE = r"\s*+(?:25[0-5]|2[0-4]\d|1?\d?\d)\s*+"
_JSON_PART = re.compile(
    rf'"MESSAGE"\s*+:\s*+\[(?P<bytes>{_BYTE}(?>,{_BYTE})++)\]'
    rf'|"(?P<string>{_CONTENT})(?:"(?P<colon>\s*+:)?)?|[\[\]]',
    re.ASCII,
)
_PUNCTUATION = re.compile(r"\s*+[{}\[\]][\s{}\[\],]*+")
# A value that has none of these is a word, such as a level or an id, and can say nothing to a form.
_MAY_BE_TEXT = re.compile(r"[\s\\]|0[xX]|\{\{\{")
# This finds one of those signs in a logfmt value without quotes.
_BARE_TEXT = re.compile(r"=[^\s=]*?(?:\\|0[xX]|\{\{\{)")
# A quote after a word, or after a word and one space, belongs to prose and starts no record.
_OPENING_QUOTE = re.compile(r'"(?<![^\s{\[=]")(?<![^\s{\[]\s")')
# A log has NULs where it was truncated under its writer, and some senders end records with them.
_LINE = re.compile(r"([^\0\r\n]++|(?=[\r\n]))(\r\n?|\n)?")
_DEEPEST_NESTING = 6
_MOST_KEYS = 64
_END_OF_STACK = Passage("")


@dataclass(slots=True)
class _Field:
    key: str
    value: RecordValue
    passages: list[Passage] = field(default_factory=list)
    is_report: bool = False  # it has several lines
    ends_array: bool = False


@dataclass(slots=True)
class _LogRecord:
    fields: list[_Field] = field(default_factory=list)
    outside: str = ""  # the text around the record, such as a log's prefix
    is_fragment: bool = False  # it is a line of a pretty-printed record
    has_quotes: bool = False


class RecordReader:
    """Splits the lines of one log into passages, in order.

    A stack may be spread over records, one frame in each. Their other fields would interrupt it,
    so once a key is seen to hold frames, the other fields are read only if they hold some too.
    """

    def __init__(self, holds_frame: Callable[[str], bool]) -> None:
        self._holds_frame = holds_frame
        self._frame_keys: set[str] = set()
        self._key = ""  # the last one, which is also that of the array elements after it

    def passages(
        self, text: str, within: RecordValue | None = None, depth: int = 0
    ) -> list[Passage]:
        if not ("\0" in text or "\r" in text or "\n" in (body := text.removesuffix("\n"))) and body:
            whole = Passage(body, text[len(body) :], 0, within)
            return self._split(whole, depth) if depth < _DEEPEST_NESTING else [whole]
        found = []
        for line in _LINE.finditer(text):
            whole = Passage(line[1], line[2] or "", line.start(), within)
            found += self._split(whole, depth) if depth < _DEEPEST_NESTING else [whole]
        return found

    def _split(self, line: Passage, depth: int) -> list[Passage]:
        text = line.text
        if '"' not in text or not _OPENING_QUOTE.search(text):
            if _PUNCTUATION.fullmatch(text):
                return [_END_OF_STACK] if "]" in text else []
            if "=" not in text or not (self._frame_keys or _BARE_TEXT.search(text)):
                return [line]
        record = self._scan(line)
        for each in record.fields:
            each.passages = self.passages(each.value.text, each.value, depth + 1)
            each.is_report = len(each.passages) > 1
        is_plain = record.outside.strip() or not record.has_quotes
        if is_plain and not any(map(self._has_frames, record.fields)):
            is_known = any(each.key in self._frame_keys for each in record.fields)
            if not is_known or self._holds_frame(record.outside):
                return [line]
        found = list(self._chosen(record))
        return found if found or record.is_fragment else [_END_OF_STACK]

    def _chosen(self, record: _LogRecord) -> Iterator[Passage]:
        keys = self._frame_keys
        if len(keys) > _MOST_KEYS:
            keys.clear()
        for each in record.fields:
            if each.key not in keys and not each.is_report and self._has_frames(each):
                keys.add(each.key)
        is_known = bool(keys) if record.is_fragment else any(f.key in keys for f in record.fields)
        for each in record.fields:
            if each.is_report or each.key in keys or not is_known:
                yield from each.passages
                if each.is_report or each.ends_array:
                    yield _END_OF_STACK
        if record.fields and not is_known:  # they may hold a heading, but are no part of a stack
            yield _END_OF_STACK

    def _has_frames(self, each: _Field) -> bool:
        return any(self._holds_frame(passage.text) for passage in each.passages)

    def _scan(self, line: Passage) -> _LogRecord:
        record, position = _LogRecord(), 0
        outside = []
        for match in _RECORD.finditer(line.text):
            outside.append(line.text[position : match.start()])
            position = match.end()
            record.has_quotes |= not match["bare_key"]
            if match["json"]:
                record.is_fragment |= match["fragment"] is not None
                self._scan_json(line, match, record.fields)
            elif match["key"]:
                string = _JSON_PART.match(line.text, *match.span("quoted"))
                assert string
                self._add(record.fields, match["key"], QuotedValue, line, string.span("string"))
            else:
                self._add(record.fields, match["bare_key"], BareValue, line, match.span("bare"))
        rest = line.text[position:]
        record.outside = " ".join([*outside, rest])
        # In `RIP=read+0x1/0x20 [xfs]` the frame goes on after what looks like a logfmt value.
        if rest.strip() or len(outside) < 2:
            record.fields = [f for f in record.fields if not isinstance(f.value, BareValue)]
        return record

    def _scan_json(self, line: Passage, tokens: re.Match[str], fields: list[_Field]) -> None:
        before_array = len(fields)
        for part in _JSON_PART.finditer(line.text, *tokens.span()):
            if part["colon"]:
                self._key = part["string"]
            elif part["string"] is not None:
                self._add(fields, self._key, QuotedValue, line, part.span("string"))
            elif part["bytes"]:
                self._add(fields, "MESSAGE", ByteArrayValue, line, part.span("bytes"))
            elif part[0] == "[":
                before_array = len(fields)
            elif len(fields) > before_array:
                fields[-1].ends_array = True

    def _add(
        self,
        fields: list[_Field],
        key: str,
        kind: type[RecordValue],
        line: Passage,
        span: tuple[int, int],
    ) -> None:
        raw = line.text[slice(*span)]
        if key in self._frame_keys or kind is ByteArrayValue or _MAY_BE_TEXT.search(raw):
            fields.append(_Field(key, kind(raw, line.start + span[0], line.within)))
