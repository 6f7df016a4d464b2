"""Debian's perf prints file offsets in call chains. Newer perfs' text is derived from its own."""

import io
import re
from types import SimpleNamespace

import pytest

from symserver import open_store
from symserver.process.identification import BuildFinder
from symserver.process.perf.lines import PerfFrame, find_frame, parse_frame
from symserver.profiles.convert import Options, convert
from symserver.profiles.resolve import ProfileResolver
from symserver.text.rewriter import Rewriter, split_lines
from symserver.wire.crashes.traces import TraceOptions
from tests.profiles.support import parse_folded, record
from tests.support.product import index
from tests.support.tools import build_id, run, shell, symbols, write_files

SOURCE = r"""
#include <time.h>
#define APART __attribute__((noinline))
volatile long sink;
static inline __attribute__((always_inline)) void spin(void) {
  for (long i = 0; i < 500000; i++) sink += i;
}
APART void burn(void) { for (clock_t end = clock() + CLOCKS_PER_SEC / 32; clock() < end;) spin(); }
APART void c(void) { burn(); sink++; }
APART void b(void) { c(); sink++; }
APART void a(void) { b(); sink++; }
int main(void) { a(); return 0; }
#ifdef LARGE /* Its run-time addresses are then offsets of code in the file as well. */
void never_called(void) { __asm__(".fill 4300000, 1, 0x90"); }
#endif
"""
HOT = "main;a;b;c;burn;spin"
MAPPING = re.compile(r"MMAP2 (\d+)/\d+: \[(\w+)\(\w+\) @ (\w+) .*\]: r-xp (.+)")
FRAME = re.compile(r"\t *(\w+) (.+?) \((/.*|\[vdso\])\)")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("conventions"), {"p.c": SOURCE})
    shell(
        """mkdir 'my (bin)'; cd 'my (bin)'
        gcc -O0 -g ../p.c -o moving
        gcc -O0 -g -no-pie -DLARGE ../p.c -o fixed
        perf record -q -N -F 997 -e cpu-clock:u -g -o ../perf.data \
            sh -c './moving; ./moving; ./fixed'""",
        root,
    )
    index(root / "store", root / "my (bin)")
    with open_store(root / "store") as store:
        text = run("perf", "script", "-i", root / "perf.data", "--show-mmap-events")
        yield SimpleNamespace(root=root, store=store, text=text)


def printed(text, *, is_new, mappings=False, names=True, dsoff=False):
    biases, lines, pid = {}, [], None
    for line in text.splitlines():
        if mapping := MAPPING.search(line):
            biases[mapping[1], mapping[4]] = int(mapping[2], 16) - int(mapping[3], 16)
        elif frame := FRAME.fullmatch(line):
            offset, name, path = int(frame[1], 16), frame[2], frame[3]
            address = offset + biases[pid, path] * is_new
            module = f"{path}+{offset:#x}" if dsoff else path
            line = f"\t{address:16x} {name if names else '[unknown]'} ({module})"
        elif line[:1].strip():
            pid = line.split()[1]
        if mappings or "PERF_RECORD" not in line:
            lines.append(line + "\n")
    return "".join(lines)


def finder(lab, given=None):
    return BuildFinder(lab.store, given or {}, may_open_files=False)


def profile(lab, text, event=None, given=None):
    resolver = ProfileResolver(lab.store, finder(lab, given))
    done = convert(io.BytesIO(text.encode()), resolver, Options("folded", event))
    return parse_folded(b"".join(done.output).decode()), "\n".join(done.summary)


def hot(stacks):
    return {stack.split(";")[0]: count for stack, count in stacks.items() if stack.endswith(HOT)}


def traced(lab, text):
    answer = Rewriter(lab.store, finder(lab), [], TraceOptions()).as_json(split_lines(text))
    ours = [line for line in answer.lines if "my (bin)" in line.module]
    return [[(frame.function, frame.line) for frame in line.frames] for line in ours]


@pytest.mark.parametrize("names", [True, False])
@pytest.mark.parametrize("form", [{}, {"mappings": True}, {"dsoff": True}])
def test_both_conventions_give_the_same_stacks(lab, form, names):
    old, new = printed(lab.text, is_new=False), printed(lab.text, is_new=True, names=names, **form)
    expected = hot(profile(lab, old)[0])
    assert expected.keys() == {"moving", "fixed"}
    assert hot(profile(lab, new)[0]) == expected
    frames = traced(lab, old)
    assert [("spin", 6), ("burn", 8)] in frames and [("b", 10)] in frames
    assert traced(lab, new) == frames


def test_texts_of_both_conventions_may_be_joined(lab):
    old, new = (printed(lab.text, is_new=is_new) for is_new in (False, True))
    assert hot(profile(lab, old + new)[0]) == hot(profile(lab, old + old)[0])


def chain(*frames):
    return "app 1 1.000000: cycles:\n" + "".join(f"\t{at:16x} {rest}\n" for at, rest in frames)


def test_the_build_tells_the_convention_where_the_text_does_not(lab):
    program = lab.root / "my (bin)/fixed"
    starts = symbols(program)
    after_call = 9  # push %rbp; mov %rsp, %rbp; call
    leaf = starts["burn"][0], "[unknown] (/srv/fixed)"
    caller = starts["c"][0] + after_call, "[unknown] (/srv/fixed)"
    assert profile(lab, chain(leaf, caller))[0] == {"app;c;burn": 1}
    # Alone, this address may be in burn or, as an offset, in never_called.
    stacks, summary = profile(lab, chain((leaf[0], "its_name (/srv/fixed)")))
    assert stacks == {"app;its_name": 1}
    assert "resolved 0/1" in summary and "perf's names are kept, unchecked" in summary
    assert "--show-mmap-events" in summary


def test_another_build_gives_no_load_bias(lab):
    given = {"moving": build_id(lab.root / "my (bin)/fixed")}
    text = printed(lab.text, is_new=True).replace(" burn+", " old_name+")
    stacks, summary = profile(lab, text, given=given)
    assert not hot(stacks).get("moving")
    assert any(re.fullmatch("moving;.*main;a;b;c;old_name", stack) for stack in stacks)
    assert re.search(r"moving: \d+ unresolved: perf's names are kept", summary)


def test_trace_keeps_a_name_that_the_stored_build_contradicts(lab):
    start = symbols(lab.root / "my (bin)/moving")["burn"][0]
    assert traced(lab, chain((start + 4, "burn+0x4 (/my (bin)/moving)"))) == [[("burn", 8)]]
    assert traced(lab, chain((start + 4, "other+0x9 (/my (bin)/moving)"))) == [[]]


def test_a_member_of_a_group_has_samples(lab):
    group, program = "{cpu-clock:u,task-clock:u}:S", "my (bin)/moving"
    text = run("perf", "script", "-i", record(lab.root, "group", "-e", group, program=program))
    assert profile(lab, text, "task-clock")[0].total() == text.count(" task-clock:u") > 0


def test_types_of_core_are_counted_together(lab):
    samples = [("atom", "start"), ("core", "loop"), ("core", "loop")]
    text = "".join(f"app 1 1.0: 5 cpu_{pmu}/cycles/u:\n 10 {f} (/a)\n" for pmu, f in samples)
    assert profile(lab, text)[0] == {"app;start": 1, "app;loop": 2}
    assert profile(lab, text, "cpu_atom")[0] == {"app;start": 1}


@pytest.mark.parametrize(
    "frames",
    [
        "10 in+0x1 (inlined)\n10 f+0x1 (/a)\n" * 2,
        "10 in+0x1\n a.c:1 (inlined)\n10 f+0x1 (/a)\n my a[10]\n" * 2,
    ],
)
def test_inlined_calls_in_a_recursion(lab, frames):
    stacks, summary = profile(lab, f"app 1 1.0: cycles:\n{frames}")
    assert stacks == {"app;f;in;f;in": 1}
    assert "resolved 0/2" in summary


@pytest.mark.parametrize("offset", ["+0x4", ""])
@pytest.mark.parametrize(
    "name", ["f", "(anonymous namespace)::F::operator()(int (*)(char))", "g<void (int)>()"]
)
@pytest.mark.parametrize(
    "path", ["./bin/shop", "shop", "bin/shop (deleted)", "/my (x86)/a b", "bpf_prog_01ab_f"]
)
def test_a_module_is_no_part_of_the_name(name, offset, path):
    line = f"\t{0x1234:16x} {name}{offset} ({path})"
    expected = PerfFrame(0x1234, name, 4 if offset else None, path)
    assert parse_frame(line.strip()) == find_frame(line).frame == expected
    assert parse_frame(f"1234 {name}{offset}") == expected._replace(path=None)


def test_dsoff_names_the_files_of_the_vdso_and_the_kernel():
    assert parse_frame("7f0000000c13 (/tmp/perf-vdso.so-LPYkvy+0xc13)")[3:] == ("[vdso]", 0xC13)
    kernel = parse_frame("ffffffff81000123 f+0x3 (/boot/vmlinux-6.12+0x200123)")
    assert kernel[3:] == ("[kernel.kallsyms]", None)
