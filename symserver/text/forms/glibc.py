"""`/srv/app(+0x1295)[0x55fe8379a295]`, from glibc's `backtrace_symbols`."""

from symserver.text.form import HEX, Form, FrameSite, pattern

_FRAME = pattern(
    r"""(?<![^\s()\[\]"'=:])([^\s()\[\]"'=:]++)"""
    rf"(?:\((?:([\w.$@]*+)\+(?:0x)?({HEX}))?\) ?|( )?)\[0x({HEX})\]"
)
_STATIC = pattern(rf"(?:^|: )\s*+(\[0x({HEX})\])\s*+$")  # a static program prints no path
_LOWEST_CODE_ADDRESS = 0x10000  # Linux maps nothing below this, so a smaller number is prose
_OUTERMOST = ("_start", "clone", "__clone", "clone3", "__clone3")


class Glibc(Form):
    name = "glibc"
    hides_signals = True
    _innermost: int | None = None  # the address of the stack's first frame
    _previous: FrameSite | None = None
    _was_outermost = False

    def parse(self, line: str) -> FrameSite | None:
        if not (site := self._find(line)):
            self.reports.interrupt(line)
            return None
        # Stacks may follow each other with no line between them. The first frame is where
        # backtrace() returns to, so it cannot occur again in the same stack.
        if self._was_outermost or site.address == self._innermost:
            self.reports.end_stack()
        is_inner = self.reports.stack is not None
        caller_of = self._previous.symbol if self._previous and is_inner else None
        self._was_outermost = site.symbol in _OUTERMOST or caller_of == "__libc_start_main"
        self._innermost = self._innermost if is_inner else site.address
        self._previous = site
        return site

    def _find(self, line: str) -> FrameSite | None:
        match = _FRAME.search(line) if "[0" in line else None
        if not match:
            return self._read_static(line)
        module, symbol, offset, space, address = match.groups()
        if "(" not in match[0] and "/" not in module and (space or line[match.end() :].strip()):
            return None  # prose, such as `table[0x10] = 1`
        return FrameSite(
            span=match.span(),
            module=module,
            symbol=symbol or None,
            offset=int(offset or address, 16),  # glibc prints no offset for non-PIE programs
            is_return=True,  # even the first frame is one: backtrace() returns there
            address=int(address, 16),
        )

    def _read_static(self, line: str) -> FrameSite | None:
        match = _STATIC.search(line) if "[0" in line else None
        if not match or int(match[2], 16) < _LOWEST_CODE_ADDRESS:
            return None
        return self.run_time_site(match.span(1), int(match[2], 16))
