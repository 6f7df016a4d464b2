"""`/srv/app(+0x1295)[0x55fe8379a295]`, from glibc's `backtrace_symbols`.

MySQL, V8 and Ceph demangle the name in it. Ceph also drops the module from frames that have a name.
"""

import functools
import re

from symserver.text.form import (
    HEX,
    LOWEST_CODE_ADDRESS,
    PLAIN_PATH,
    UNKNOWN_KIND,
    Form,
    FrameSite,
    pattern,
)
from symserver.text.titles import modules_in

# The whole end is slow to search for, so it is sought only just before the address.
_ADDRESS = pattern(rf"\[0x({HEX})\]")
_END = pattern(rf"(?:(?:\+(?:0x)?({HEX})|(?<=\())(\)))?( )?{_ADDRESS.pattern}")
_PARENTHESIS = re.compile(r"[()]")
_NO_MODULE = pattern(r"(?:^|: |\t) *+$")  # as in a static program
_NUMBERED = pattern(r"(?<!\S)\d{1,4}: $")
_ONLY_A_NAME = pattern(r"(?<!\S)\d{1,4}: \w++\(\)$")  # as Ceph prints a function of C
_OUTERMOST = ("_start", "clone", "__clone", "clone3", "__clone3")
_LINES_AFTER_EIP = 3  # Redis puts a blank line and a heading between that frame and the stack


class Glibc(Form):
    name = "glibc"
    cues = ("[0x", "eip:")
    hides_signals = True
    is_ended_by_other_lines = True
    usual_line = re.compile(
        rf"({PLAIN_PATH})(?:\((?:(\w{{0,999}})\+0x({HEX}))?\) ?)?\[0x({HEX})\]\n", re.ASCII
    )
    _innermost: int | None = None  # the address of the stack's first frame
    _interrupted: int | None = None  # the address that Redis prints first, under `EIP:`
    _follows_eip = False
    _lines_to_skip = 0
    _previous_symbol: str | None = None
    _was_outermost = False

    def parse(self, line: str) -> FrameSite | None:
        if site := self._find(line):
            self._continue_stack(site)
        elif line.rstrip().endswith("EIP:"):
            self._follows_eip = True
            self.reports.end_stack()
        elif self._lines_to_skip:
            self._lines_to_skip -= 1
        elif not _ONLY_A_NAME.search(line):
            self.reports.interrupt(line)
        return site

    def parse_usual(self, match: re.Match[str]) -> FrameSite:
        module, symbol, offset, digits = match.groups()
        address = int(digits, 16)
        site = FrameSite(
            span=(0, match.end() - 1),
            module=module,
            symbol=symbol or None,
            offset=int(offset, 16) if offset else address,
            is_return=True,
            address=address,
        )
        self._continue_stack(site)
        return site

    def _continue_stack(self, site: FrameSite) -> None:
        # Stacks may follow each other with no line between them. The first frame is where
        # backtrace() returns to, so it cannot occur again in the same stack.
        if self._was_outermost or site.address == self._innermost:
            self.reports.end_stack()
        if self.reports.stack is None:
            self._interrupted = site.address if self._follows_eip else None
            self._innermost = None if self._follows_eip else site.address
            self._previous_symbol = None
        site.is_return = site.address != self._interrupted
        self._lines_to_skip = _LINES_AFTER_EIP if self._follows_eip else 0
        self._follows_eip = False
        is_start = self._previous_symbol == "__libc_start_main"
        self._was_outermost = is_start or site.symbol in _OUTERMOST
        self._previous_symbol = site.symbol

    def _find(self, line: str) -> FrameSite | None:
        if not (address_at := _ADDRESS.search(line)):
            return None
        plus = line.rfind("+", 0, address_at.start())
        end = _END.search(line, address_at.start() - len(") ") if plus < 0 else plus)
        assert end
        digits, parenthesis, space, address = *end.group(1, 2, 3), int(end[4], 16)
        opening = _opening_parenthesis(line, end.start()) if parenthesis else end.start()
        if opening is None:
            return None
        before, symbol = line[:opening], line[opening + 1 : end.start()]
        is_last = not line[end.end() :].strip()
        if _has_no_module(before, space or "", bool(parenthesis)):
            if not is_last or address < LOWEST_CODE_ADDRESS:
                return None
            start = opening if parenthesis else end.start(4) - len("[0x")
            site = self.run_time_site((start, end.end()), address)
            site.function = symbol if symbol.strip("()") else None
            return site
        if not (modules := modules_in(before)):
            return None
        start, module = modules[0]
        if before.endswith(" ") and not before.startswith(f"{module}: ", start):
            return None  # only a title ends with a space
        if not parenthesis:
            is_path = "/" in module and " " not in module
            if not is_path and (space or not is_last or address < LOWEST_CODE_ADDRESS):
                return None  # prose, such as `table[0x10] = 1`
        return FrameSite(
            span=(start, end.end()),
            module=module,
            other_modules=tuple(name for _, name in modules[1:]) if modules[1:] else (),
            symbol=symbol or None,
            offset=int(digits, 16) if digits else address,  # it has no offset for non-PIE programs
            # `strace -k` prints an offset in the file where glibc prints the address.
            kinds=UNKNOWN_KIND if not digits and line.startswith(" > /") else (),
            is_return=True,  # even the first frame is one: backtrace() returns there
            address=address,
        )


@functools.lru_cache(256)
def _has_no_module(before: str, space: str, has_parentheses: bool) -> bool:
    return bool(_NUMBERED.search(before) if has_parentheses else _NO_MODULE.search(before + space))


def _opening_parenthesis(line: str, end: int) -> int | None:
    """Finds the parenthesis that is still open at `end`."""
    if (last := line.rfind("(", 0, end)) > line.rfind(")", 0, end):
        return last
    opened = []
    for match in _PARENTHESIS.finditer(line, 0, end):
        if match[0] == "(":
            opened.append(match.start())
        elif opened:
            opened.pop()
    return opened[-1] if opened else None
