"""`/srv/app(+0x1295)[0x55fe8379a295]`, from glibc's `backtrace_symbols`."""

from symserver.text.form import HEX, Form, FrameSite, pattern

_FRAME = pattern(
    r"""(?<![^\s()\[\]"'=:])([^\s()\[\]"'=:]++)"""
    rf"(?:\((?:([\w.$@]*+)\+(?:0x)?({HEX}))?\) ?|( )?)\[0x({HEX})\]"
)
_STATIC = pattern(rf"(?:^|: )\s*+(\[0x({HEX})\])\s*+$")  # a static program prints no path


class Glibc(Form):
    name = "glibc"
    hides_signals = True

    def read(self, line: str) -> FrameSite | None:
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
        if not self.maps or not (match := _STATIC.search(line)):
            return None
        return self.run_time_site(match.span(1), int(match[2], 16))
