"""One module for each form of crash text. A line goes to the first form that can read it."""

from symserver.text.form import Form
from symserver.text.forms.android import Android
from symserver.text.forms.glibc import Glibc
from symserver.text.forms.oops import Oops
from symserver.text.forms.perf import Perf
from symserver.text.forms.rust import Rust
from symserver.text.forms.sanitizer import Sanitizer
from symserver.text.forms.systemd import Systemd
from symserver.text.forms.systemtap import SystemTap

# SystemTap's frames contain what looks like the kernel's, so it comes first.
FORMS: tuple[type[Form], ...] = (Android, Systemd, Sanitizer, Glibc, Rust, SystemTap, Oops, Perf)
