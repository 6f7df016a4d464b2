"""Telling releases apart by what their crash text, profiles and cores say, with no build-id."""

import io
import re
import struct
import subprocess
from types import SimpleNamespace

import pytest

from indexer.base.limits import Limits
from indexer.elf.dumps.core import Core
from symserver.cores.backtrace import CoreUnwinder
from symserver.cores.file import open_core
from symserver.cores.text import backtrace_lines
from symserver.process.choices import parse_given_builds
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from symserver.profiles.convert import Options, convert
from symserver.profiles.resolve import ProfileResolver
from symserver.settings import Settings
from symserver.symbolize.local import LocalSymbolizer
from symserver.text.rewriter import Rewriter, split_lines
from symserver.wire.crashes.traces import TraceOptions
from symserver.wire.errors import RequestError
from tests.profiles.support import record
from tests.support.product import index
from tests.support.tools import build_id, run, shell, symbols, write_files
from tests.unwind.support import native_core

# It needs no C library, and writes its five return addresses, innermost first.
BARE = r"""
#define KEEP(n) frames[n] = (unsigned long)__builtin_return_address(0)
unsigned long long frames[5];
volatile int sink;
#ifdef EARLY
void refund(void) { __asm__(".rept 301\nnop\n.endr"); }
#endif
#ifdef COMMENTED
#line 100
#endif
void capture(void) { KEEP(0); }
void report(void) { KEEP(1); sink = 3; capture(); }
void save(void) { KEEP(2); sink *= 5; sink += 7; report(); }
void order(void) { KEEP(3); save(); sink++; }
void serve(void) { KEEP(4); sink /= 3; sink ^= 9; sink--; order(); }
#ifdef LATE
void refund(void) { __asm__(".rept 301\nnop\n.endr"); }
#endif
void _start(void) {
  serve();
#if __x86_64__
  __asm__ volatile("syscall; mov $60, %%eax; syscall" :: "a"(1), "D"(1), "S"(frames), "d"(40));
#elif __i386__
  __asm__ volatile("int $128; mov $1, %%eax; int $128" :: "a"(4), "b"(1), "c"(frames), "d"(40));
#else
  __asm__ volatile("mov x1, %0; mov x0, 1; mov x2, 40; mov x8, 64; svc 0; mov x8, 93; svc 0"
                   :: "r"(frames));
#endif
}
"""
HOSTED = r"""
#include <execinfo.h>
#include <signal.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
volatile long sink;
char mode, stack[1 << 16];
#ifdef EARLY
void refund(void) { __asm__(".fill 301,1,0x90"); }
#endif
void report(int s) { void *b[20]; backtrace_symbols_fd(b, backtrace(b, 20), 1); _exit(0); }
void save(void) {
  if (mode == 'c') report(0);
  if (mode != 'p') *(volatile int *)sink = 1;
  for (int i = 0; i < 300000; i++) sink += i;
}
void order(void) { sink *= 3; save(); }
void serve(void) { do order(); while (clock() < CLOCKS_PER_SEC / 20); }
int main(int count, char **words) {
  ucontext_t context;
  mode = words[1][0];
  if (mode == 's') signal(SIGSEGV, report);
  if (mode != 'c') { serve(); return 0; }
  getcontext(&context);
  context.uc_stack = (stack_t){stack, 0, sizeof stack};
  makecontext(&context, serve, 0);
  setcontext(&context);
}
"""
PROCESSORS = ["x86_64", "i386", "aarch64"]
STACK = ["report", "save", "order", "serve", "_start"]
RELEASES = {"1": "", "2": "-DEARLY", "3": "-DLATE", "4": "-DCOMMENTED"}
MARK = "[build_guessed]"


class Store(LocalSymbolizer):
    """Shows only some releases, so that one store serves for all. It also counts the checks."""

    shown, checks = (), 0

    def builds_named(self, path):
        return [build for build in super().builds_named(path) if build.build_id in self.shown]

    def check_builds(self, request):
        self.checks += 1
        return super().check_builds(request)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("identify"), {"bare.c": BARE, "hosted.c": HOSTED})
    clang = "clang-19 -g -nostdlib -static -fuse-ld=lld -Wl,--build-id,-Ttext=0x300000 bare.c"
    script = ["mkdir host debug"]
    for n, flag in RELEASES.items():
        script.append(f"mkdir -p full/{n}/DEBIAN")
        processors = PROCESSORS if n in "12" else PROCESSORS[:1]
        script += [f"{clang} {flag} --target={p}-linux-gnu -o full/{n}/{p}" for p in processors]
        if n in "12":
            gcc = f"gcc -g {flag} -Wl,--build-id hosted.c"
            script += [f"{gcc} -o full/{n}/shop", f"{gcc} -static -o full/{n}/static"]
        control = f"Package: shop\\nVersion: 1:{n}.0-1\\nArchitecture: all\\nMaintainer: a\\n"
        script += [
            f"printf '{control}Description: a\\n' > full/{n}/DEBIAN/control",
            f"touch -d 2020-01-0{n}T12:00Z full/{n}/*",
            f"dpkg-deb -Znone --build full/{n} shop_{n}.deb",
        ]
    script += [
        "strip full/1/shop -o host/shop",
        "gcc -g -O1 hosted.c -o host/unstored",
        f"{clang} -DLATE -DCOMMENTED -o late; objcopy --only-keep-debug late debug/x86_64",
    ]
    shell("\n".join(script), root)
    index(root / "data", *root.glob("*.deb"), root / "debug")
    with Store(Settings(str(root / "data")).changed(prepare_after=0)) as store:
        yield SimpleNamespace(root=root, store=store)


def finder(lab, name, releases, *given, may_open_files=False):
    places = (lab.root / ("debug" if n == "d" else f"full/{n}") / name for n in releases)
    lab.store.shown = set(map(build_id, places))
    modules = parse_given_builds(given, "--module")
    return BuildFinder(lab.store, modules, may_open_files=may_open_files)


def trace(lab, text, *arguments, **options):
    rewriter = Rewriter(lab.store, finder(lab, *arguments, **options), [], TraceOptions())
    return rewriter.as_json(split_lines(text))


def names(answer):
    return [line.frames[-1].function if line.frames else None for line in answer.lines]


def returns(lab, release, processor="x86_64"):
    emulator = ["qemu-aarch64"] if processor == "aarch64" else []
    command = [*emulator, lab.root / "full" / release / processor]
    return struct.unpack("<5Q", subprocess.run(command, capture_output=True).stdout)


def spelled(addresses, name="x86_64"):
    return "crashed\n" + "".join(f"/srv/{name}[{address:#x}]\n" for address in addresses)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_each_report_of_a_log_gets_its_own_release_or_none(lab, processor):
    log = "".join(spelled(returns(lab, release, processor), processor) for release in "121")
    both = trace(lab, log, processor, "12")
    assert names(both) == STACK * 3
    ids = [build_id(lab.root / "full" / release / processor) for release in "121"]
    assert [line.build_id for line in both.lines[::5]] == ids
    # Every twelfth AArch64 address follows a call, so one call cannot vouch for the highest frame.
    first = both.lines[:5]
    highest = max(first, key=lambda line: int(line.address, 16))
    marked = [line for line in first if "build_guessed" in line.reasons]
    assert marked == ([highest] if processor == "aarch64" else [])
    assert both.text.count(MARK) == 3 * len(marked)
    evidence = both.lines[0].evidence
    assert (evidence.fitting, [each.build.version for each in evidence.ruled_out]) == (
        5,
        ["1:2.0-1"],
    )
    newer = trace(lab, log, processor, "2")
    assert names(newer) == [None] * 5 + STACK + [None] * 5
    assert newer.lines[0].reasons == ["build_mismatch"]
    assert re.search(r"not stored.*shop 1:2.0-1, 2020-01-02, \w+: a", "\n".join(newer.summary))


def test_one_frame_rules_out_a_release_that_shares_the_rest(lab):
    text = spelled(returns(lab, "1"))
    assert names(trace(lab, text, "x86_64", "3")) == [None] * 5
    assert names(trace(lab, text, "x86_64", "13")) == STACK


def test_several_builds_answer_what_they_agree_on(lab):
    text = spelled(returns(lab, "1")[:4])
    same_lines = trace(lab, text, "x86_64", "123")
    assert [line.frames[0].line for line in same_lines.lines] == [12, 13, 14, 15]
    assert [build.version for build in same_lines.lines[0].candidates] == ["1:3.0-1", "1:1.0-1"]
    other_lines = trace(lab, text, "x86_64", "14")
    assert names(other_lines) == STACK[:4]
    assert not any(line.frames[0].line or line.build_id for line in other_lines.lines)
    assert same_lines.text.count(MARK) == other_lines.text.count(MARK) == 4
    at_start = f"#0 0x1 (/srv/x86_64+{symbols(lab.root / 'full/1/x86_64')['_start'][0] + 4:#x})\n"
    assert trace(lab, at_start, "x86_64", "13").lines[0].reasons == ["ambiguous_build"]


def test_thin_evidence_is_marked_however_often_it_recurs(lab):
    answer = trace(lab, spelled(returns(lab, "1")[:2] * 20), "x86_64", "1")
    assert names(answer) == STACK[:2] * 20
    assert answer.text.count(MARK) == 40
    assert answer.lines[0].evidence.fitting == 2


def test_a_build_that_cannot_be_checked_is_marked_and_loses_to_a_proven_one(lab):
    text = spelled(returns(lab, "1"))
    alone = trace(lab, text, "x86_64", "d")
    assert all("build_guessed" in line.reasons for line in alone.lines if line.frames)
    both = trace(lab, text, "x86_64", "1d")
    assert names(both) == STACK
    assert MARK not in both.text


def test_a_frame_above_all_that_fit_is_marked(lab):
    """In release 3, `refund` lies where `_start` does in the release that ran."""
    addresses = [symbols(lab.root / "full/1/x86_64")["_start"][0] + 4, *returns(lab, "1")[:4]]
    text = "".join(
        f"#{n} {at - 1:#x} (/srv/x86_64+{at - 1:#x})\n" for n, at in enumerate(addresses)
    )
    marked = ["build_guessed" in line.reasons for line in trace(lab, text, "x86_64", "3").lines]
    assert marked == [True, False, False, False, False]


@pytest.mark.parametrize("trampoline", ["kept", "unnamed", "left out", "skipped with the handler"])
def test_an_interrupted_frame_rules_out_nothing_and_excuses_nothing_else(lab, trampoline):
    handler, restorer, *rest = run(lab.root / "host/shop", "signal").splitlines(keepends=True)
    head = {
        "kept": [handler, restorer],
        "unnamed": [handler, "linux-vdso.so.1(+0x7dc)[0x7f00000007dc]\n"],
        "left out": [handler],
        "skipped with the handler": [],
    }[trampoline]
    text = "".join((*head, *rest))
    right = trace(lab, text, "shop", "12")
    assert names(right)[len(head) :][:4] == ["save", "order", "serve", "main"]
    assert not right.lines[len(head)].return_address
    assert (MARK in right.text) == (len(head) < 2)
    assert not any(names(trace(lab, text, "shop", "2")))


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [
        ("signal", ["report", "__restore_rt", "save", "order", "serve", "main"]),
        ("context", ["report", "save", "order", "serve", "__start_context"]),
    ],
)
def test_the_c_librarys_own_odd_frames(lab, mode, wanted):
    printed = run(lab.root / "full/1/static", mode)
    text = spelled((int(at, 16) for at in re.findall(r"\[(\w+)\]", printed)), "static")
    answer = trace(lab, text, "static", "12")
    assert names(answer)[: len(wanted)] == wanted
    assert MARK not in answer.text
    assert not any(names(trace(lab, text, "static", "2")))


def test_a_followed_log_gathers_evidence_for_each_report(lab):
    rewriter = Rewriter(lab.store, finder(lab, "x86_64", "12"), [], TraceOptions())
    log = spelled(returns(lab, "1")) + spelled(returns(lab, "2"))
    lines = [line for text in split_lines(log) for line in rewriter.rewrite([text])[1]]
    assert [line.frames[0].function for line in lines] == STACK * 2
    assert ["build_guessed" in line.reasons for line in lines] == ([True] * 2 + [False] * 3) * 2


def test_many_reports_are_checked_together(lab):
    log = (spelled(returns(lab, "1")) + spelled(returns(lab, "2"))) * 200
    lab.store.checks = 0
    assert names(trace(lab, log, "x86_64", "12")) == STACK * 400
    assert lab.store.checks == 1


@pytest.mark.parametrize(
    "choice",
    [
        "x86_64=1:1.0-1",
        "x86_64=1.0-1",
        "/srv/x86_64=shop=1:1.0-1",
        "x86_64=shop_1.deb",
        "shop=1.0-1",
    ],
)
def test_a_release_may_be_chosen_by_its_version_or_package(lab, choice):
    answer = trace(lab, spelled(returns(lab, "1")[:1]), "x86_64", "134", choice)
    assert answer.lines[0].build_id == build_id(lab.root / "full/1/x86_64")
    assert MARK not in answer.text
    assert "no module of that name" not in str(answer.summary)


def test_a_mistaken_choice_is_pointed_out(lab):
    text = spelled(returns(lab, "1"))
    for choice in ("2.0-1", build_id(lab.root / "full/2/x86_64")):
        answer = trace(lab, text, "x86_64", "12", f"x86_64={choice}")
        assert "the input contradicts that" in answer.summary[0]
        assert answer.text.count(MARK) == len(list(filter(None, names(answer)))) > 0
    with pytest.raises(RequestError, match=r"'7.0'.*shop 1:2.0-1, 2020-01-02.*shop 1:1.0-1"):
        finder(lab, "x86_64", "12", "x86_64=7.0")


def test_a_local_file_that_is_not_stored_is_named_as_the_one_to_store(lab):
    answer = trace(lab, run(lab.root / "host/unstored", "signal"), "shop", "", may_open_files=True)
    assert answer.lines[0].build_id == build_id(lab.root / "host/unstored")
    assert f"`symserver upload` on {lab.root}/host/unstored" in answer.lines[0].hint


def folded(lab, content, name, releases):
    resolver = ProfileResolver(lab.store, finder(lab, name, releases))
    return b"".join(convert(io.BytesIO(content), resolver, Options("folded")).output).decode()


@pytest.mark.parametrize("walk", ["fp", "dwarf"])
def test_profiles(lab, walk):
    write_files(lab.root, {"busy": "#!/bin/sh\nexec host/shop profile\n"})
    (lab.root / "busy").chmod(0o755)
    recording = record(lab.root, f"{walk}.pipe", "--call-graph", walk, program="./busy")
    text = run("perf", "script", "--no-inline", "-i", recording).encode()
    for content in (recording.read_bytes(), text):
        assert ";main;serve;order;save " in folded(lab, content, "shop", "12")
        assert not re.search("refund|report|serve|order|save", folded(lab, content, "shop", "2"))


def test_garbage_in_a_profile_is_told_from_code_that_has_moved(lab):
    program = lab.root / "full/1/x86_64"
    segment = re.search(r"LOAD +(\S+) (\S+) .* R E", run("readelf", "-lW", program))
    shift = int(segment[2], 16) - int(segment[1], 16)
    starts = symbols(program)
    addresses = [starts["capture"][0], *returns(lab, "1"), starts["order"][0] + 2]
    frames = "".join(f"\t{at - shift:x} [unknown] (/srv/x86_64)\n" for at in addresses)
    text = f"shop 1 1.0: cycles:\n{frames}".encode()
    assert ";_start;serve;order;save;report;capture 1" in folded(lab, text, "x86_64", "123")
    assert "refund" not in folded(lab, text, "x86_64", "3") + folded(lab, text, "x86_64", "2")


def test_a_core_without_ids(lab, monkeypatch):
    core = native_core(lab.root / "host/shop", "die")
    content = core.read_bytes()
    core.write_bytes(content[:4] + content[4:].replace(b"\x7fELF", bytes(4)))

    def backtrace(releases, **options):
        with core.open("rb") as file, open_core(file, Limits()) as (source, _):
            chooser = finder(lab, "shop", releases)
            unwinder = CoreUnwinder(Core(source), lab.store, chooser, **options)
            return "\n".join(backtrace_lines(unwinder.backtrace(Coverage())))

    right = backtrace("12")
    assert re.findall(r"(\w+) at \S+hosted.c", right) == ["save", "order", "serve", "main"]
    assert MARK not in right
    assert all(MARK in line for line in backtrace("2").splitlines() if "hosted.c" in line)
    # Another build's locations would make plausible values out of garbage.
    assert "main (count=2, " in backtrace("12", variables=True)
    identify = BuildFinder.identify
    monkeypatch.setattr(BuildFinder, "identify", lambda *a: identify(*a)._replace(is_guess=True))
    guessed = backtrace("12", variables=True)
    assert "count=" not in guessed and "variables: [build_guessed]" in guessed
