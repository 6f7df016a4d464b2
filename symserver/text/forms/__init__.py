"""One module for each form of crash text. A line goes to the first form that can read it."""

import functools
from collections.abc import Sequence

from symserver.process.model import ProcessMapping
from symserver.text.cues import CueFinder
from symserver.text.form import Form, FrameSite
from symserver.text.forms.android import Android
from symserver.text.forms.general import General
from symserver.text.forms.glibc import Glibc
from symserver.text.forms.glog import Glog
from symserver.text.forms.hotspot import HotSpot
from symserver.text.forms.llvm import Chromium, Llvm
from symserver.text.forms.markup import Markup
from symserver.text.forms.oops import Oops
from symserver.text.forms.perf import Perf
from symserver.text.forms.rust import Rust
from symserver.text.forms.sanitizer import Sanitizer
from symserver.text.forms.segfault import Segfault
from symserver.text.forms.systemd import Systemd
from symserver.text.forms.systemtap import SystemTap

# LLVM's and Chromium's frames look like a sanitizer's, and SystemTap's contain what looks like the
# kernel's, so they come before those.
FORMS: tuple[type[Form], ...] = (
    *(Markup, Android, Systemd, Llvm, Chromium, Sanitizer, Segfault, Glog, HotSpot),
    *(Glibc, Rust, SystemTap, Oops, Perf, General),
)


class FrameReader:
    """Reads the lines of one input in order, without colour codes and line ends."""

    def __init__(self, maps: Sequence[ProcessMapping]) -> None:
        self.forms = [form(maps) for form in FORMS]
        self._bits = {form: 1 << n for n, form in enumerate(self.forms)}
        self._cues = CueFinder((cue, bit) for form, bit in self._bits.items() for cue in form.cues)
        self._chosen = functools.cache(self._choose)
        self._attentive = 0  # the bits of the forms that need the next line, whatever it holds
        self._running: Form | None = None  # it read the last line, and no other awaits the next
        self._systemd = self.forms[FORMS.index(Systemd)]

    def read_usual(self, line: str) -> tuple[Form, FrameSite] | None:
        """A short cut for the commonest line, which is one more frame of the same form with
        nothing around it. It takes the line as the log has it, and changes nothing if it fails."""
        form = self._running
        if not (form and form.usual_line and (match := form.usual_line.fullmatch(line))):
            return None
        site = form.parse_usual(match)
        form.add_frame(line, site)
        if site.number is not None:  # systemd's frames begin alike, so it counts this one too
            self._systemd.reports.note_number(site.number)
        return form, site

    def read(self, line: str) -> tuple[Form, FrameSite] | None:
        self._running = None
        # Most lines of a log have no cue, and are spared the forms' patterns.
        if not (asked := self._cues.bits_in(line) | self._attentive):
            return None
        found, waiting, self._attentive = None, self._attentive, 0
        for form, bit in self._chosen(asked):
            if not found:
                if site := form.parse(line):
                    form.add_frame(line, site)
                    found = form, site
            elif not waiting:
                break
            elif waiting & bit:
                form.pass_over(line)
            if form.may_need_next_line and form.needs_next_line():
                self._attentive |= bit
        if found and not self._attentive & ~self._bits[found[0]]:
            self._running = found[0]
        return found

    def _choose(self, bits: int) -> list[tuple[Form, int]]:
        return [(form, bit) for form, bit in self._bits.items() if bits & bit]
