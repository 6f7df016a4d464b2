"""`#0 0x5636c8ccae1c  (/srv/app+0x10be1c) (BuildId: 3461dd…)`, from clang or gcc sanitizers."""

import re
from collections.abc import Sequence

from symserver.process.model import ProcessMapping
from symserver.text.form import (
    BUILD_ID,
    HEX,
    PATH,
    PLAIN_PATH,
    Form,
    FrameSite,
    function_of,
    pattern,
    place_of,
)
from symserver.text.wording import Wording
from symserver.wire.crashes.traces import TraceLine

# ThreadSanitizer prints no address, and `<null>` for what it does not know.
_HEAD = pattern(rf"#(\d{{1,6}})(?:\s++0x({HEX})(?=\s)|(?= [^\s(]{{1,999}}+ <null> ))")
_HEADER = pattern(r"(?:ERROR|WARNING): \w{1,30}Sanitizer|: runtime error: ")
_SUMMARY = pattern(r"SUMMARY: \w{1,30}Sanitizer: ")
_MODULE = pattern(rf"\(({PATH})\+0x({HEX})\)(?:\s++\(BuildId:\s*+({BUILD_ID})\))?")


def starts_report(line: str) -> bool:
    return ("Sanitizer" in line or "runtime error" in line) and bool(_HEADER.search(line))


class Sanitizer(Form):
    name = "sanitizer"
    cues = ("0x", "sanitizer", "runtime error", "==aborting")
    usual_line = re.compile(
        rf" {{0,99}}(#(\d{{1,6}}) 0x({HEX}))  \(({PLAIN_PATH})\+0x({HEX})\)"
        rf"(?: \(BuildId: ({BUILD_ID})\))?\n",
        re.ASCII,
    )

    def __init__(self, maps: Sequence[ProcessMapping]) -> None:
        super().__init__(maps)
        self._names = Wording(lambda frame: (function_of(frame), place_of(frame)))
        self.wordings.append(self._names)

    def add_frame(self, line: str, site: FrameSite) -> None:
        Form.add_frame(self, line, site)
        if not site.label:  # the summary is the last line of a report
            self.reports.end_report()

    def parse(self, line: str) -> FrameSite | None:
        head = _HEAD.search(line) if "#" in line else None
        before = head or (": " in line and _SUMMARY.search(line))
        module = before and _MODULE.search(line, before.end())
        if not module:
            if head:
                self.reports.note_number(int(head[1]))
            elif starts_report(line):
                self.reports.start_report()
            elif before or "==ABORTING" in line:
                self.reports.end_report()
            return None
        if not head:
            self.reports.repeat_frames()
        number = int(head[1]) if head else 0
        name = line[head.end() : module.start()].strip() if head else ""
        return FrameSite(
            span=((head or module).start(), module.end()),
            module=module[1],
            offset=int(module[2], 16),
            is_return=False,
            is_stepped_back=number > 0,  # the first frame is, too, unless a signal interrupted it
            function=(name and name.removeprefix("in ").replace("<null>", "").strip()) or None,
            number=number,
            address=int(head[2], 16) if head and head[2] else None,
            build_id=module[3],
            label=head[0] if head else "",
        )

    def parse_usual(self, match: re.Match[str]) -> FrameSite:
        label, digits, address, module, offset, build_id = match.groups()
        number = int(digits)
        return FrameSite(
            span=(match.start(1), match.end() - 1),
            module=module,
            offset=int(offset, 16),
            is_return=False,
            is_stepped_back=number > 0,
            number=number,
            address=int(address, 16),
            build_id=build_id,
            label=label,
        )

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        module = text[text.rfind(f"({site.module}") :]
        label, named = site.label, self._names.of(answer.frames)
        if not label:
            return [f"{place or module} in {function}" for function, place in named[:1]]
        return [f"{label} in {function} {place or module}" for function, place in named]
