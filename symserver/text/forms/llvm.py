"""LLVM's crash dump, and Chromium's. They look like a sanitizer's, but have raw return addresses.

LLVM prints `#5 0x000055ed9a51e155 (./tool+0x1155)` if it could run llvm-symbolizer, and otherwise
`5  tool  0x000055ed9a51e155`, followed by ` name + 54` if the function is exported.
"""

from typing import ClassVar

from indexer.tables.probes.model import PAGE_SIZE
from symserver.text.form import (
    HEX,
    LOWEST_CODE_ADDRESS,
    PATH,
    Form,
    FrameSite,
    function_of,
    pattern,
    place_of,
)
from symserver.wire.crashes.traces import TraceLine

# A sanitizer puts a second space or "in" after the address.
_HEAD = pattern(rf"#(\d{{1,6}}) 0x({HEX}) (?! |in )")
_MODULE = pattern(rf"\(({PATH})\+0x({HEX})\)(?!\s++\(BuildId)")
_ADDRESS = pattern(r" 0x([0-9a-f]{16}|[0-9a-f]{8})(?!\S)")  # far quicker to search for by itself
_COLUMNS = pattern(rf"(?<!\S)(\d{{1,3}}) {{1,3}}+(\S++(?: (?!0x)\S++){{0,4}}?) *{_ADDRESS.pattern}")
_EXPORTED = pattern(r" (\S.*) \+ (\d{1,10})")


class Llvm(Form):
    name = "llvm"
    cues: ClassVar[tuple[str, ...]] = (" 0x", "stack dump", "please submit", "sanitizer")
    hides_signals = True
    _is_announced = False  # only a heading tells the dump of a 32-bit program from other text

    def parse(self, line: str) -> FrameSite | None:
        if "Stack dump" in line or "PLEASE submit a bug report" in line:
            self._is_announced = True
            self.reports.end_stack()
        elif "Sanitizer: " in line:
            self._is_announced = False
        if head := _HEAD.search(line):
            module = self._is_padded(head[2]) and _MODULE.search(line, head.end())
            if not module:
                self.reports.note_number(int(head[1]))
                return None
            return FrameSite(
                span=(head.start(), module.end()),
                module=module[1],
                offset=int(module[2], 16),
                is_return=True,
                address=int(head[2], 16),
                function=line[head.end() : module.start()].strip() or None,
                number=int(head[1]),
                label=head[0],
            )
        return self._parse_columns(line.rstrip()) if _ADDRESS.search(line.rstrip()) else None

    def _is_padded(self, digits: str) -> bool:
        if len(digits) == 8:
            return self._is_announced
        return len(digits) == 16 and digits.startswith("00")

    def _parse_columns(self, line: str) -> FrameSite | None:
        match = _COLUMNS.search(line)
        # A log's prefix may end in a number and a few words too, so the last candidate is taken.
        while match and (later := _COLUMNS.search(line, match.end(1), match.end())):
            match = later
        if not match or not self._is_padded(match[3]):
            return None
        number, module, address = int(match[1]), match[2], int(match[3], 16)
        exported = _EXPORTED.fullmatch(line, match.end())
        is_aligned = line.startswith("  ", match.end(1))  # the column is wider than one digit
        is_frame = self._is_announced or is_aligned or self.reports.stack
        if not is_frame or address < LOWEST_CODE_ADDRESS or (line[match.end() :] and not exported):
            return None
        site = self.run_time_site((match.start(), len(line)), address, match[0] + " ")
        site.number, site.function = number, exported[1] if exported else None
        if exported and site.kind == "runtime":
            site.module, site.kind = module, "virtual"
            site.symbol, site.offset = exported[1], int(exported[2])
        site.name_module(module, is_64_bit=len(match[3]) == 16)
        return site

    def spell(self, text: str, site: FrameSite, answer: TraceLine) -> list[str]:
        if not site.label.startswith("#"):
            return [site.label + each for each in self.descriptions(answer.frames)]
        module = text[text.rfind("(" + site.module) :] if "(" + site.module in text else ""
        lines = [f"{site.label}{function_of(f)} {place_of(f) or module}" for f in answer.frames]
        return [line.rstrip() for line in lines]


class Chromium(Llvm):
    """`#1 0x59903e7ff353 (/opt/chrome+0xa689352)`, whose offset is one less than the address's."""

    name = "chromium"
    cues = (" 0x",)

    def parse(self, line: str) -> FrameSite | None:
        if not (head := _HEAD.search(line)):
            return None
        address = int(head[2], 16)
        module = _MODULE.search(line, head.end())
        if line[head.end() :].rstrip() == "<unknown>":
            site = self.run_time_site((head.start(), len(line.rstrip())), address, head[0])
        elif module and _is_one_before(int(module[2], 16), address):
            site = FrameSite(
                span=(head.start(), module.end()),
                module=module[1],
                offset=int(module[2], 16) + 1,
                is_return=True,
                address=address,
                function=line[head.end() : module.start()].strip() or None,
                label=head[0],
            )
        else:
            self.reports.note_number(int(head[1]))
            return None
        site.number = int(head[1])
        return site


def _is_one_before(offset: int, address: int) -> bool:
    return offset < address and (address - offset) % PAGE_SIZE == 1
