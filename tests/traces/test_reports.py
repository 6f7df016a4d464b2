"""Which lines are frames, and where their stacks and reports begin."""

from itertools import groupby

import pytest

from symserver.text.forms import FrameReader

_ASAN = "==7==ERROR: AddressSanitizer: heap-use-after-free\n"
_APP = "/srv/app(+0x{0:x})[0x55000000{0:x}]\n"
_FIRST, _SECOND, _THIRD = map(_APP.format, (0x1100, 0x1200, 0x1300))
_SANITIZED = "#0 0x5501100  (/srv/app+0x1100)\n#1 0x5501200  (/srv/app+0x1200)\n"
_THREAD = "#0  0x05501100 n/a (app + 0x1100)\n#1  0x07f01200 n/a (libc.so.6 + 0x1200)\n"
_RUST = "  0: 0x5501100 - <unknown>\n  1: 0x5501150 - main\n  2: 0x5501200 - <unknown>\n"
_OOPS = "CPU: 0 PID: 1 Comm: sh\nRIP: 0010:f+0x1/0x9\nCall Trace:\n ? g+0x2/0x9\n h+0x2/0x9\n"
_GLOG = "    @     0x55a2950b1189 (unknown)\n    @     0x55a2950b119f (unknown)\n"


def sites(text):
    reader = FrameReader([])
    return [found[1] for line in text.splitlines() if (found := reader.read(line))]


def outline(text):
    """For each report, the number of frames in each of its stacks."""
    return [
        [len(list(stack)) for _, stack in groupby(report, lambda site: site.stack)]
        for _, report in groupby(sites(text), lambda site: site.report)
    ]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (_FIRST + _SECOND + "restarted\n" + _THIRD, [[2], [1]]),
        ((_FIRST + _SECOND + _SECOND) * 2, [[3], [3]]),
        (_FIRST + _SECOND.replace("0x55", "0x56"), [[1], [1]]),
        ("libc.so.6(__libc_start_main+0x85)[0x7f00305]\n" + _FIRST + _SECOND, [[2], [1]]),
        (f"a[1]: {_FIRST}cron[2]: hello\na[1]: {_SECOND}a[3]: {_THIRD}", [[2], [1]]),
        (f"EIP:\n{_SECOND}\nBacktrace:\n{_FIRST}{_SECOND}{_THIRD}", [[4]]),
        (f" 1: {_FIRST} 2: gsignal()\n 3: (OSD::tick(int)+0xab) [0x55000001300]\n", [[2]]),
        (_SANITIZED * 2, [[2], [2]]),
        ((_ASAN + _SANITIZED + "freed by:\n" + _SANITIZED) * 2, [[2, 2], [2, 2]]),
        ("Process 7 dumped core.\n" + _THREAD * 2 + _THREAD.replace("7f", "7e"), [[2, 2], [2]]),
        (_RUST * 2, [[2], [2]]),
        (_OOPS + "[ end trace 0 ]\nRIP: 0010:f+0x1/0x9\n" + _OOPS * 2, [[3, 1], [3], [3]]),
        (" 0x401240 [/srv/app+0x1240]\n" * 2 + "\n 0x401240 [/srv/app+0x1240]\n", [[2], [1]]),
        (_GLOG + "*** Aborted at 1 ***\n" + _GLOG, [[2], [2]]),
        ("a[1]: segfault at 0 ip 401100 sp 7ffc0 error 6 in a[1100,401000+1000]\n" * 2, [[1], [1]]),
    ],
)
def test_where_reports_and_stacks_begin(text, wanted):
    assert outline(text) == wanted


def test_what_a_line_says_of_its_frame():
    assert [site.is_unreliable for site in sites(_OOPS)] == [False, True, False]
    assert [site.is_stepped_back for site in sites(_SANITIZED)] == [False, True]
    text = (
        "/usr/sbin/mysqld(handle(THD*, void (*)(int))+0x41) [0x55000001300]\n"
        "#1 0x5501200 in operator()(int) (/srv/a (1)/app+0x1200)\n"
        "#01 pc 1240  /my app (2)/lib.so (offset 0x1000) (run(int)+9) (BuildId: abcdef12)\n"
        "\t    1234 run+0x4 (/srv/a (1)/app (deleted))\n"
    )
    assert [(site.module, site.function) for site in sites(text)] == [
        ("/usr/sbin/mysqld", "handle(THD*, void (*)(int))"),
        ("/srv/a (1)/app", "operator()(int)"),
        ("/my app (2)/lib.so", "run(int)"),
        ("/srv/a (1)/app (deleted)", "run"),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "The crash is at libc.so.6+0x3c050",
        "rip = libc.so.6 + 0xb1a66",
        "libc.so.6+0x3c050 is the trampoline",
        "#1 main+0x34",
        "3: buffer + 0x1000",
        "flags: [0x10]",
        "table[0x10]",
        "allocated 4096 bytes @ 0x7f0000001000 in the pool",
        "mapped (read only) [0x7f0000001000]",
        "12 buffers 0x00007f0000001000",
        "{{{bt:nonsense}}}",
    ],
)
def test_prose_is_no_frame(line):
    assert sites(line) == []
