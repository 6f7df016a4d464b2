"""`{{{bt:1:0x561eb89a6f05}}}`, the symbolizer markup that clang's sanitizers and LLVM can emit."""

from collections import deque
from collections.abc import Sequence

from symserver.process.model import ProcessMapping, ProcessModule
from symserver.text.form import BUILD_ID, Form, FrameSite, pattern
from symserver.text.forms.sanitizer import starts_report
from symserver.wire.crashes.traces import TraceLine

_NUMBER = r"(0x[0-9a-f]{1,16}+|0{1,18}+|[1-9]\d{0,18}+)"
_ELEMENT = pattern(r"\{\{\{(reset|module|mmap|bt|pc)(?::([^{}]*+))?\}\}\}")
_MODULE = pattern(rf"{_NUMBER}:(.*):elf:({BUILD_ID})")
_MMAP = pattern(rf"{_NUMBER}:{_NUMBER}:load:{_NUMBER}:[rwx]*+:{_NUMBER}")
_FRAME = pattern(rf"(?:(\d{{1,6}}):)?{_NUMBER}(?::(ra|pc))?")
_MOST_KEPT = 8192  # modules and mappings, so that following a log takes bounded memory


class Markup(Form):
    name = "markup"
    cues = ("{{{", "sanitizer", "runtime error")
    hides_signals = True

    def __init__(self, maps: Sequence[ProcessMapping]) -> None:
        super().__init__(maps)
        self._modules: dict[int, ProcessModule] = {}
        # The `offset` of these mappings is a virtual address, and not an offset in the file.
        self._mappings = deque[ProcessMapping](maxlen=_MOST_KEPT)
        self._follows_sanitizer_heading = False
        self._is_from_sanitizer = False

    def parse(self, line: str) -> FrameSite | None:
        if starts_report(line):
            self.reports.start_report()
            self._follows_sanitizer_heading = self._is_from_sanitizer = True
        for element in _ELEMENT.finditer(line):
            tag, fields = element[1].lower(), element[2] or ""
            if tag not in ("bt", "pc"):
                self._note_context(tag, fields)
            elif (frame := _FRAME.fullmatch(fields)) and (tag == "bt") == (frame[1] is not None):
                self._follows_sanitizer_heading = False
                return self._site(element.span(), *frame.groups())
        return None

    def _note_context(self, tag: str, fields: str) -> None:
        if tag == "reset":
            self.reports.start_report()
            self._modules.clear()
            self._mappings.clear()
            self._is_from_sanitizer = self._follows_sanitizer_heading
        elif tag == "module" and (match := _MODULE.fullmatch(fields)):
            # A process lists each of its modules once, so this is a new one even with no `reset`.
            if not self._modules or int(match[1], 0) in self._modules:
                self.reports.start_report()
            if len(self._modules) < _MOST_KEPT:
                build_id = match[3].lower()
                module = ProcessModule("file", match[2] or build_id, build_id)
                self._modules[int(match[1], 0)] = module
        elif tag == "mmap" and (match := _MMAP.fullmatch(fields)):
            start, size, number, target = (int(field, 0) for field in match.groups())
            if number in self._modules:
                mapping = ProcessMapping(start, start + size, target, self._modules[number])
                self._mappings.appendleft(mapping)

    def _site(
        self, span: tuple[int, int], number: str | None, digits: str, stated: str | None
    ) -> FrameSite:
        address = int(digits, 0)
        label = f"{address:#x} " if number is None else f"#{number} {address:#x} in "
        site = self.run_time_site(span, address, label)
        site.number = int(number or 0)
        if stated:
            site.is_return = site.is_caller = stated.lower() == "ra"
        elif number is None or self._is_from_sanitizer:
            # A `bt` is a return address by default, but a sanitizer has stepped back already.
            site.is_return, site.is_stepped_back = False, site.number > 0
        holding = {m for m in self._mappings if m.holds(address - site.is_return)}
        # LLVM 19 prints only the low 32 bits of each address, so two modules may seem to overlap.
        if len(holding) == 1:
            [mapping] = holding
            site.module, site.build_id = mapping.path, mapping.module.build_id
            site.kind, site.offset = "virtual", mapping.file_offset(address)
        return site

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        return [site.label + each for each in self.descriptions(answer.frames)]
