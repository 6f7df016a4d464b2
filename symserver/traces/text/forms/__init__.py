"""One module for each form of crash text. The first form that claims a line has it."""

from symserver.traces.text.form import Form
from symserver.traces.text.forms.android import Android
from symserver.traces.text.forms.glibc import Glibc
from symserver.traces.text.forms.oops import Oops
from symserver.traces.text.forms.perf import Perf
from symserver.traces.text.forms.rust import Rust
from symserver.traces.text.forms.sanitizer import Sanitizer
from symserver.traces.text.forms.systemd import Systemd
from symserver.traces.text.forms.systemtap import SystemTap

# SystemTap's frames contain what looks like the kernel's, so it comes first.
FORMS: tuple[type[Form], ...] = (Android, Systemd, Sanitizer, Glibc, Rust, SystemTap, Oops, Perf)
