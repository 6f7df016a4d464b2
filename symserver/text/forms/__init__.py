"""One module for each form of crash text. A line goes to the first form that can read it."""

from collections.abc import Sequence

from symserver.process.model import ProcessMapping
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
        self._cues = [(cue, form) for form in self.forms for cue in form.cues]
        self._attentive: list[Form] = []

    def read(self, line: str) -> tuple[Form, FrameSite] | None:
        # Most lines of a log have no cue, and are spared the forms' patterns.
        lowered = line.lower()
        asked = [form for cue, form in self._cues if cue in lowered] + self._attentive
        if not asked:
            return None
        found = None
        for form in filter(set(asked).__contains__, self.forms):
            if found:
                form.pass_over(line)
            elif site := form.read(line):
                found = form, site
        self._attentive = [form for form in dict.fromkeys(asked) if form.reads_every_line]
        return found
