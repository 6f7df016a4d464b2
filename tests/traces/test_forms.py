"""Each form's rule for stepping back, on real crashes and on lines made of real addresses."""

import itertools
import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.support.product import index, serving
from tests.support.tools import build_id, run, shell, symbols, write_files

# The fault is its function's first byte, and each call is followed by another line's code, so a
# frame that is read one byte off gets another answer.
CRASH = """volatile long sink;
extern "C" __attribute__((noinline)) void fall(int *p) { *p = 1; }
extern "C" __attribute__((noinline)) void middle(int *p) {
  fall(p);
  sink = 7;
}
void install(char **words);
int *volatile nowhere;
int main(int, char **words) {
  install(words);
  middle(nowhere);
  sink = 2;
}
"""
_SAVE_MAPS = """#include <stdio.h>
static void save_maps() {
  FILE *in = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(in)) != EOF;) putchar(c);
  fflush(stdout);
}
"""
HANDLERS = {
    "none.cc": "void install(char **) {}\n",
    "glog.cc": _SAVE_MAPS + "namespace google { void InstallFailureSignalHandler(); }\n"
    "void install(char **) { save_maps(); google::InstallFailureSignalHandler(); }\n",
    "absl.cc": _SAVE_MAPS + "#include <absl/debugging/failure_signal_handler.h>\n"
    "void install(char **) { save_maps(); absl::InstallFailureSignalHandler({}); }\n",
    "llvm.cc": _SAVE_MAPS + "namespace llvm { struct StringRef { char *p; long n; };\n"
    "namespace sys { void PrintStackTraceOnErrorSignal(StringRef, bool); } }\n"
    "void install(char **) { save_maps(); llvm::sys::PrintStackTraceOnErrorSignal({}, false); }\n",
}
SCRIPT = """mkdir full 'My App (x86)'
g++ -g -O1 -c crash.cc; g++ -c none.cc
link() { name=$1; shift; g++ -Wl,--build-id crash.o "$@" -o full/$name; }
link plain none.o
link fixed none.o -no-pie
link shifted none.o -B/usr/lib/llvm-19/bin -fuse-ld=lld
link large none.o -B/usr/lib/llvm-19/bin -fuse-ld=lld -static-pie
link bare none.o -Wl,-z,now; mv full/bare bare; objcopy --only-keep-debug bare full/bare
link glog glog.cc -lglog
link absl absl.cc -labsl_failure_signal_handler
link tool llvm.cc -rdynamic /usr/lib/x86_64-linux-gnu/libLLVM.so.19.1
clang++-19 -g -O1 -fsanitize=address crash.cc none.o -o full/asan
for name in glog absl tool asan; do strip full/$name -o "My App (x86)/$name"; done
"""
FALL, MIDDLE, MAIN = ("fall", 2), ("middle", 4), ("main", 11)
BASE = 0x55AA00000000


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("forms")
    write_files(root, {"crash.cc": CRASH, **HANDLERS})
    shell(SCRIPT, root)
    index(root / "data", root / "full")
    with serving(root / "data") as server:
        yield SimpleNamespace(root=root, server=server)


def crash(lab, name, **environment):
    """Gives the report, and the process's maps."""
    command = [lab.root / "My App (x86)" / name]
    done = subprocess.run(command, cwd=lab.root, env=environment, capture_output=True, text=True)
    return done.stderr, done.stdout


def post(lab, text, maps="", **fields):
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    answer = lab.server.post("/trace", {"text": text, "maps": maps, **fields}, headers)
    assert answer.status == 200, answer.body
    return answer.json()


def ids_of(lab, *names):
    """One frame is too little to prove a build."""
    return {name: build_id(lab.root / "full" / name) for name in names}


def ours(answer):
    """The frames that lie in crash.cc."""
    frames = [frame for line in answer["lines"] for frame in line["frames"]]
    return [(f["function"], f["line"]) for f in frames if f.get("file", "").endswith("crash.cc")]


def places(lab, name):
    """The virtual addresses of the fault and of the return into `middle`."""
    program = lab.root / name if name == "bare" else lab.root / "full" / name
    back = re.search(r"call .*<fall>\n *(\w+):", run("objdump", "-d", program))[1]
    return symbols(program)["fall"][0], int(back, 16)


def code_segment(lab, name):
    """Its offset in the file, its address and its size."""
    listing = run("readelf", "-lW", lab.root / "full" / name)
    fields = re.search(r"LOAD +(\S+) (\S+) \S+ (\S+) \S+ R E", listing).groups()
    return [int(field, 16) for field in fields]


def test_glog(lab):
    answer = post(lab, *crash(lab, "glog"))
    assert ours(answer)[-3:] == [FALL, MIDDLE, MAIN]
    assert re.search(r"\n    @ +0x\w+ middle at \S+crash.cc:4", answer["text"])


def test_abseil(lab):
    assert ours(post(lab, *crash(lab, "absl")))[0] == FALL


def test_a_walk_by_frame_pointers_skips_the_interrupted_frame(lab):
    fault, back = places(lab, "fixed")
    maps = "00400000-00500000 r-xp 00000000 fe:00 7 /srv/fixed\n"
    maps += "7f0000000000-7f0000100000 r-xp 00000000 fe:00 8 /lib/libc.so.6\n"
    text = f"PC: @ {fault:#18x}  (unknown)  (unknown)\n"
    text += "".join(f"    @ {at:#18x}         32  (unknown)\n" for at in (0x7F000003C050, back))
    assert ours(post(lab, text, maps)) == [FALL, MIDDLE]


def test_llvm_with_a_symbolizer(lab):
    report, _ = crash(lab, "tool", LLVM_SYMBOLIZER_PATH="/usr/bin/llvm-symbolizer-19")
    answer = post(lab, report)
    assert ours(answer) == [FALL, MIDDLE, MAIN]
    assert {line["format"] for line in answer["lines"]} == {"llvm"}


def test_llvm_without_a_symbolizer(lab):
    report, maps = crash(lab, "tool", LLVM_DISABLE_SYMBOLIZATION="1")
    assert ours(post(lab, report, maps)) == [FALL, MIDDLE, MAIN]
    logged = "".join(f"Dec 25 10:00:01 host ci 7 cc[9]: {line}\n" for line in report.splitlines())
    assert ours(post(lab, logged))[-2:] == [MIDDLE, MAIN]  # by their exported names


def has_overlaps(markup):
    """LLVM 19 cuts addresses to 32 bits, so in one run of twenty a library covers the program."""
    spans = sorted([int(n, 16) for n in m] for m in re.findall(r"mmap:(\w+):(\w+):", markup))
    return any(start + size > later for (start, size), (later, _) in itertools.pairwise(spans))


def test_llvm_markup_agrees_with_its_own_filter(lab):
    reports = (crash(lab, "tool", LLVM_ENABLE_SYMBOLIZER_MARKUP="1")[0] for _ in range(20))
    report = next(itertools.filterfalse(has_overlaps, reports))
    identity = build_id(lab.root / "full/tool")
    link = lab.root / ".build-id" / identity[:2] / f"{identity[2:]}.debug"
    link.parent.mkdir(parents=True)
    link.symlink_to(lab.root / "full/tool")
    # The other modules are left out, so that the filter does not read their debug files.
    own = re.sub(r"\{\{\{(module:[1-9]|mmap:\w+:\w+:load:[1-9]).*\n", "", report)
    command = ["llvm-symbolizer-19", "--filter-markup", f"--debug-file-directory={lab.root}"]
    filtered = subprocess.run(command, input=own, capture_output=True, text=True).stdout
    theirs = [(name, int(n)) for name, n in re.findall(r" (\w+) \S+crash.cc:(\d+)", filtered)]
    assert theirs[-2:] == [MIDDLE, MAIN]
    assert ours(post(lab, report)) == [FALL, MIDDLE, MAIN]
    cover = "{{{mmap:0x0:0x7fffffffffffffff:load:1:rx:0x0}}}\n{{{bt:0:"
    covered = post(lab, report.replace("{{{bt:0:", cover))["lines"]
    assert covered and [line for line in covered if line.get("build_id")] == []


@pytest.mark.parametrize("option", ["enable_symbolizer_markup=1", "symbolize=0"])
def test_a_sanitizer_has_stepped_back_already(lab, option):
    answer = post(lab, crash(lab, "asan", ASAN_OPTIONS=option)[0])
    assert ours(answer) == [FALL, MIDDLE, MAIN, FALL]
    assert not any(line["return_address"] for line in answer["lines"])


def test_markup_obeys_stated_types_and_reset(lab):
    fault, back = places(lab, "plain")
    elements = [
        f"module:0x1::elf:{build_id(lab.root / 'full/plain')}",
        f"mmap:{BASE + 0x1000:#x}:4096:load:1:rx:0x1000",
        *(f"bt:0:{BASE + fault:#x}:pc", f"bt:1:{BASE + back:#x}:ra", f"pc:{BASE + fault:#x}"),
        *("reset", f"bt:0:{BASE + back:#x}"),
    ]
    answer = post(lab, "".join("{{{" + element + "}}}\n" for element in elements))
    assert ours(answer) == [FALL, MIDDLE, FALL]
    assert answer["lines"][-1]["reasons"] == ["needs_mapping"]


@pytest.mark.parametrize("name", ["plain", "fixed", "shifted"])
def test_the_kernels_line_for_a_crash(lab, name):
    fault, _ = places(lab, name)
    offset, address, size = code_segment(lab, name)
    bias = 0 if name == "fixed" else BASE
    ip, start = bias + fault, bias + address // 4096 * 4096
    length = -(-(bias + address + size - start) // 4096) * 4096
    old, new = f"{start:x}+{length:x}", f"{fault - address + offset:x},{start:x}+{length:x}"
    segfault = f"[ 5.1] a b[42]: segfault at 0 ip {ip:016x} sp 00007ffc00001000 error"
    text = (
        f"{segfault} 6 in {name}[{new}] likely on CPU 1 (core 1, socket 0)\n"
        f"{segfault} 6 in {name}[{old}]\n"
        f"traps: a[42] general protection fault ip:{ip:x} sp:7ffc0 error:0 in {name}[{old}]\n"
        f"traps: a[42] trap int3 ip:{ip + 1:x} sp:7ffc0 error:0 in {name}[{old}]\n"
    )
    assert ours(post(lab, text)) == [FALL] * 4
    # Neither a mapping of another size nor one that could not be executed is the code segment.
    text = f"{segfault} 6 in {name}[{start:x}+{length + 4096:x}]\n{segfault} 15 in {name}[{old}]\n"
    answer = post(lab, text)
    assert answer["text"] == text
    assert answer["lines"][0]["reasons"] == ["needs_mapping"]


@pytest.mark.parametrize(
    "title",
    [
        "plain: clerk orders [local] SELECT",
        "plain: 15/main: clerk orders 10.0.0.1(5432) idle in transaction",
        "plain: checkpointer ",
        "plain: worker",
        "plain: master process /usr/sbin/other -c /etc/other.conf",
        "/usr/bin/plain 127.0.0.1:6379",
        "plain *:6379 [cluster]",
        "/opt/My App (x86)/plain",
        "ERROR: frame 3 plain",
        "src/log.cc:12] plain",
    ],
)
def test_process_titles(lab, title):
    _, back = places(lab, "plain")
    frame = f"{title}(+{back:#x})[{BASE + back:#x}]\n"
    text = frame + f"Dec 25 10:00:01 host fixed[12]: {frame}" + f"php_1 | NOTICE: \t{frame}"
    assert ours(post(lab, text)) == [MIDDLE] * 3


def test_known_emitters_need_no_guess(lab):
    fault, back = places(lab, "shifted")
    in_middle = back - symbols(lab.root / "full/shifted")["middle"][0]
    path = "/opt/My App (x86)/shifted"
    reports = {
        "hotspot": f"Native frames: (J=compiled)\nC  [shifted+{fault:#x}]  fall+0x0\n"
        f"V  [shifted+{back:#x}]\n",
        "redis": f"EIP:\nshifted *:6379(+{fault:#x})[{BASE + fault:#x}]\n\nBacktrace:\n"
        f"shifted *:6379(+{back:#x})[{BASE + back:#x}]\n",
        "systemd": f"#0  {BASE + fault:#018x} n/a ({path} + {fault:#x})\n"
        f"#1  {BASE + back:#018x} f(int) ({path} + {back:#x})\n",
        "android": f"#00 pc {fault:016x}  {path} (fall+0)\n#01 pc {back - 1:016x}  {path}\n",
    }
    for text in reports.values():
        assert ours(post(lab, text)) == [FALL, MIDDLE], text
    for text in (
        f"Native frames:\nJ 12 c2 Main.run()V\nC  [shifted+{back:#x}]\n",
        f"#01: ???[{path} +{back:#x}]\n",
        f"[ 23.9] (EE) 1: {path} ({BASE:#x}+{back:#x}) [{BASE + back:#x}]\n",
        f"(EE) 1: {path} (middle+{in_middle:#x}) [{BASE + back:#x}]\n",
        f"#1 {BASE + back:#x} ({path}+{back - 1:#x})\n",
        f" 1# 0x{places(lab, 'fixed')[1]:016X} in ./fixed\n",
    ):
        answer = post(lab, text, modules=ids_of(lab, "shifted", "fixed"))
        assert ours(answer) == [MIDDLE], text
        assert answer["counts"]["guessed"] == 0
        assert "guessed" not in json.dumps([answer["text"], answer["lines"]])


def test_an_unknown_emitters_frames_say_what_was_guessed(lab):
    def marks(name, offset):
        answer = post(lab, f"#1 /srv/{name}+{offset:#x}\n", modules=ids_of(lab, name))
        return ours(answer), re.findall(r"\[(\w+_guessed)\]", answer["text"])

    _, back = places(lab, "plain")
    assert marks("plain", back) == ([MIDDLE], ["step_back_guessed"])
    assert marks("plain", back - 1) == ([MIDDLE], [])
    # Only one kind of offset leads into the code of these two programs.
    _, back = places(lab, "fixed")
    assert marks("fixed", back - 1) == marks("fixed", back - 0x400001) == ([MIDDLE], [])
    offset, address, _ = code_segment(lab, "shifted")
    back = places(lab, "shifted")[1]
    assert marks("shifted", back - 1) == marks("shifted", back - 1 - address + offset)
    assert marks("shifted", back - 1) == ([MIDDLE], [])
    # Both lead into the code of the first of these, and the second has only its debug file.
    for name in ("large", "bare"):
        assert marks(name, places(lab, name)[1] - 1) == ([MIDDLE], ["offset_kind_guessed"])


def test_a_mappings_size_needs_the_executable(lab):
    ip = BASE + places(lab, "bare")[0]
    text = f"a[7]: segfault at 0 ip {ip:x} sp 7ffc0 error 6 in bare[{BASE + 4096:x}+1000]\n"
    assert post(lab, text)["lines"][0]["reasons"] == ["needs_executable"]
