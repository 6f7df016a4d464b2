"""`#3  0x00007f3c1a24624a n/a (libc.so.6 + 0x2724a)`, from systemd-coredump."""

from symserver.text.form import (
    BUILD_ID,
    HEX,
    PATH,
    Form,
    FrameSite,
    function_of,
    location_of,
    pattern,
)
from symserver.wire.crashes.traces import TraceLine

_HEAD = pattern(rf"#(\d{{1,6}})\s++0x({HEX})\s")
_MODULE = pattern(rf"\(({PATH}) \+ 0x({HEX})\)")
_LISTED = pattern(rf"\bmodule (\S.{{0,500}}?) (?:with )?build-id:? ({BUILD_ID})\b")
_PACKAGED = pattern(r"\bmodule (\S{1,500}+) from (?:deb|rpm) ([\w.+~:^-]{1,200}+)")


class Systemd(Form):
    name = "systemd"
    cues = (" 0x", "build-id", "dumped core", " from deb ", " from rpm ")
    hides_signals = True

    def parse(self, line: str) -> FrameSite | None:
        head = _HEAD.search(line)
        module = head and " + 0" in line and _MODULE.search(line, head.end())
        if not head or not module or module[1].lower() == "n/a":
            if head:
                self.reports.note_number(int(head[1]))
            if "dumped core" in line:
                self.reports.start_report()
            elif "module " in line.lower():
                self._note_module(line)
            return None
        name = line[head.end() : module.start()].strip()
        return FrameSite(
            span=(head.start(), module.end()),
            module=module[1],
            kind="image_offset",
            offset=int(module[2], 16),
            is_return=int(head[1]) > 0,
            address=int(head[2], 16),
            function=None if name in ("", "n/a") else name,
            number=int(head[1]),
            label=head[0],
        )

    def _note_module(self, line: str) -> None:
        if listed := _LISTED.search(line):
            self.reports.declare(listed[1], listed[2])
            self.reports.declare(listed[1].rpartition("/")[2], listed[2])
        elif packaged := _PACKAGED.search(line):
            for listed_as in (packaged[1], packaged[1].rpartition("/")[2]):
                self.reports.declare_release(listed_as, packaged[2])

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        module = text[text.rfind("(") :]
        return [f"{site.label}{function_of(f)} {module}{location_of(f)}" for f in answer.frames]
