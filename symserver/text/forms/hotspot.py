"""`C  [libzip.so+0x5a3c]  inflate+0x1c`, from the `hs_err` file of Java's HotSpot."""

from symserver.text.form import HEX, Form, FrameSite, pattern

_FRAME = pattern(rf"(?<!\S)[CV] ++\[([^\[\]]+?)\+0x({HEX})\](?: ++(\S.*)\+0x{HEX})?")


class HotSpot(Form):
    name = "hotspot"
    cues = ("+0x", "problematic frame:", "native frames:")
    _has_heading = False
    _follows_heading = False
    _has_only_summary = False  # the file's head repeats the first frame of the stack

    def parse(self, line: str) -> FrameSite | None:
        is_first, self._follows_heading = self._follows_heading, False
        is_summary = "Problematic frame:" in line
        if is_summary or "Native frames:" in line:
            if is_summary or not self._has_only_summary:
                self.reports.end_stack()
            self._has_heading = self._follows_heading = True
            self._has_only_summary = is_summary
        if " [" not in line or not (match := _FRAME.search(line)):
            return None
        site = FrameSite(
            span=match.span(),
            module=match[1],
            kind="image_offset",
            offset=int(match[2], 16),
            is_return=not is_first,
            function=match[3],
        )
        if not self._has_heading and self.reports.stack is None:  # it may or may not be the first
            site.is_return, site.may_be_return = False, True
        return site

    def needs_next_line(self) -> bool:
        """The line after a heading may be a Java frame, and then no native frame is the first."""
        return self._follows_heading
