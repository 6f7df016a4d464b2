"""`symserver trace` and `POST /trace`, on real crashes and on text made of real addresses."""

import json
import re
import subprocess
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from tests.support.product import COMMAND, index, serving, symserver
from tests.support.tools import build_id, run, shell, symbols, write_files
from tests.traces.support import from_another_machine

CRASH = """#include <execinfo.h>
#include <signal.h>
#include <unistd.h>
void handler(int s) { void *b[20]; backtrace_symbols_fd(b, backtrace(b, 20), 2); _exit(1); }
__attribute__((noinline)) void fault(volatile int *p) { *p = 1; }
static inline __attribute__((always_inline)) void middle(int *p) {
  fault(p);
}
int *volatile nowhere;
int main(int count, char **words) {
  if (count > 1) signal(SIGSEGV, handler);
  middle(nowhere);
  return 0;
}
"""
RUST = """#[inline(never)]
fn boom(n: usize) { if n > 0 { panic!("boom"); } }
fn main() {
    std::fs::write("maps", std::fs::read("/proc/self/maps").unwrap()).unwrap();
    boom(std::env::args().count());
    println!("not reached");
}
"""
TWINS = {
    "one.c": "static int twin(int x) { return x; }\nint one(int x) { return twin(x); }\n",
    "two.c": "\nstatic int twin(int x) { return x * x * x / (x + 77) % (x - 5); }\n"
    "int main(int x, char **v) { return twin(x); }\n",
}
BUILDS = {
    "pie": "gcc -O1",
    "fixed": "gcc -O1 -no-pie",
    "exported": "gcc -O1 -rdynamic",
    "static": "gcc -O1 -static",
    "gcc-asan": "gcc -O1 -fsanitize=address",
    "clang-asan": "clang-19 -O1 -fsanitize=address",
}
FAULT, CALLER = [("fault", 5)], [("middle", 7), ("main", 12)]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("trace")
    write_files(root, {"crash.c": CRASH, "panic.rs": RUST, **TWINS})
    script = ["mkdir -p full/1 full/2 host unindexed"]
    script += [f"{cc} -g -Wl,--build-id crash.c -o full/{name}" for name, cc in BUILDS.items()]
    script += [
        "rustc -g -C link-arg=-Wl,--build-id panic.rs -o full/panic",
        "gcc -g -falign-functions=16 one.c two.c -o full/1/twins",
        "gcc -g -O1 one.c two.c -o full/2/twins",
        "gcc -g -O2 crash.c -o unindexed/prog",
        *(f"strip full/{name} -o host/{name}" for name in (*BUILDS, "panic")),
    ]
    shell("\n".join(script), root)
    index(root / "data", root / "full", env={"SYMSERVER_SOURCE_ROOTS": root})
    fixed = root / "full/fixed"
    listing = run("objdump", "-d", fixed)
    back = int(re.search(r"call .*<fault>\n *(\w+):", listing)[1], 16)
    with serving(root / "data") as server:
        yield SimpleNamespace(
            root=root, server=server, id=build_id(fixed), back=back, symbols=symbols(fixed)
        )


def crash(lab, name, *arguments):
    environment = {"ASAN_OPTIONS": "symbolize=0", "RUST_BACKTRACE": "full"}
    command = [lab.root / "host" / name, *arguments]
    return subprocess.run(command, cwd=lab.root, env=environment, capture_output=True).stderr


def trace(lab, text, *arguments, **options):
    return symserver("trace", "--server", lab.server.url, *arguments, input=text, **options)


def post(lab, text, query="", **fields):
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    answer = lab.server.post(f"/trace{query}", {"text": text, **fields}, headers)
    assert answer.status == 200, answer.body
    return answer.json()


def chains(answer):
    return [[(f["function"], f.get("line")) for f in line["frames"]] for line in answer["lines"]]


@pytest.mark.parametrize("name", ["gcc-asan", "clang-asan"])
def test_sanitizer_reports(lab, name):
    report = crash(lab, name)
    done = trace(lab, report)
    frames = re.findall(r"#(\d) 0x\w+ in (\w+) \S+/crash.c:(\d+)", done.stdout)
    assert frames == [("0", "fault", "5"), ("1", "middle", "7"), ("1", "main", "12")]
    assert re.search(r"SUMMARY: .* SEGV \S+/crash.c:5\S* in fault", done.stdout)
    assert (f"{name}: took build" in done.stderr) == (b"BuildId" not in report)
    assert not any(line["return_address"] for line in post(lab, report.decode())["lines"])


@pytest.mark.parametrize("name", ["pie", "fixed", "exported"])
def test_glibc_backtrace_from_a_signal_handler_without_symbols_for_libc(lab, name):
    report = from_another_machine(crash(lab, name, "handle").decode())
    answer = json.loads(trace(lab, report, "--json").stdout)
    assert chains(answer)[:4] == [[("handler", 4)], [], FAULT, CALLER]
    assert answer["lines"][2]["reasons"] == ["signal_frame_guessed"]
    assert "crash.c:5:60 [signal_frame_guessed]" in answer["text"]


def test_a_known_trampoline_needs_no_guess(lab):
    # A static program prints no path, but has the trampoline among its own symbols.
    maps = "00400000-00500000 r-xp 00000000 fe:00 7  /srv/static\n"
    answer = post(lab, crash(lab, "static", "handle").decode(), maps=maps)
    assert chains(answer)[1:4] == [[("__restore_rt", None)], FAULT, CALLER]
    assert "reasons" not in answer["lines"][2]


def test_only_the_frame_right_after_a_trampoline_is_exact(lab):
    maps = "00401000-00402000 r-xp 00001000 fe:00 7  /srv/fixed\n"
    trampoline = "  1: 0x7f233d786050 - __restore_rt\n"
    interrupted = f"  2: {lab.symbols['fault'][0]:#x} - <unknown>\n"
    named = f"  2: 0x7f233d786123 - raise\n  3: {lab.back:#x} - <unknown>\n"
    assert chains(post(lab, trampoline + interrupted, maps=maps))[-1] == FAULT
    assert chains(post(lab, trampoline + named, maps=maps))[-1] == CALLER


def test_stripped_rust_needs_its_maps(lab):
    report = crash(lab, "panic")
    done = trace(lab, report, "--maps", lab.root / "maps")
    assert re.search(r"- panic::boom\n +at \S+panic.rs:2:", done.stdout)
    assert re.search(r"- panic::main\n +at \S+panic.rs:5:", done.stdout)
    assert [("panic::main", 5)] in chains(
        post(lab, report.decode(), maps=(lab.root / "maps").read_text())
    )
    without = trace(lab, report)
    assert without.stdout == report.decode()
    assert "--maps" in without.stderr
    assert "/proc/PID/maps" in trace(lab, "", "--maps", lab.root / "crash.c", status=1).stderr


def composed(lab):
    """In each form: the first byte of `fault`, then its caller. `fixed` is loaded at 0x400000."""
    (pc, pc_size), (main, main_size) = lab.symbols["fault"], lab.symbols["main"]
    back, base = lab.back, 0x400000
    top, caller = f"fault+0x0/{pc_size:#x}", f"main+{back - main:#x}/{main_size:#x}"
    return {
        "systemtap": f" {pc:#x} : {top} [/srv/fixed]\n {back:#x} [/srv/fixed+{back - base:#x}]\n",
        "kernel": f"RIP: 0010:{top} [mod]\nCall Trace:\n ? {caller} [mod {lab.id}]\n",
        "vmlinux": f"pc : {top}\nCPU: 0 PID: 1 Comm: sh Not tainted 6.1.0 #1 {lab.id}\n {caller}\n",
        "systemd": f"#0  0x{pc:016x} n/a (app + {pc - base:#x})\n"
        f"#1  0x{back:016x} n/a (app + {back - base:#x})\n"
        f"Module /srv/app with build-id {lab.id}\n",
        "android": f"#00 pc {pc:016x}  /bin/app (BuildId: {lab.id})\n"
        f"#01 pc {back - 1:016x}  /bin/app (main+9)\n"
        f"  00400000-00401fff r-x 0 2000  /bin/app (BuildId: {lab.id})\n",
        "perf": f"app 7 1.000001: 250000 cpu-clock: \n\t{pc - base:16x} [unknown] (/srv/fixed)\n"
        f"\t{back - base:16x} [unknown] (/srv/fixed)\n\n",
    }


@pytest.mark.parametrize("form", ["systemtap", "kernel", "vmlinux", "systemd", "android", "perf"])
def test_composed_forms_as_logs_hold_them(lab, form):
    text = composed(lab)[form]
    upper = re.sub(r"\b(0x)?[0-9a-f]{4,}\b", lambda match: match[0].upper(), text)
    logged = "".join(
        f"Dec 25 04:35:07 host app[12]: \x1b[31m{line}\x1b[0m\r\n" for line in text.splitlines()
    )
    for variant in (text, upper, logged):
        answer = post(lab, variant)
        assert chains(answer) == [FAULT, CALLER]
        assert [line["return_address"] for line in answer["lines"]] == [False, form != "android"]
        assert re.search(r"middle.* \S+/crash.c:7.*\n.*main.* \S+/crash.c:12", answer["text"])
    assert all(line.startswith("Dec 25") for line in answer["text"].split("\r\n")[:-1])


def test_perf_samples_without_stacks_use_mmap_events(lab):
    sample = f"app 7 1.000002: 250000 cpu-clock:  {lab.symbols['fault'][0]:x} [unknown] (/a)\n"
    event = (
        f"app 7 1.000001: PERF_RECORD_MMAP2 7/7: [0x401000(0x1000) @ 0x1000 <{lab.id}>]: r-xp /a"
    )
    assert chains(post(lab, f"{event}\n{sample}{sample}")) == [FAULT, FAULT]
    assert post(lab, sample)["lines"][0]["reasons"] == ["needs_mapping"]


def test_an_id_does_not_leak_into_the_next_report(lab):
    text = composed(lab)["systemd"]
    later = "Process 9 (app) of user 0 dumped core.\n" + text.partition("Module")[0]
    assert chains(post(lab, text + later)) == [FAULT, CALLER, [], []]


def test_kernel_sizes_pick_among_namesakes_and_expose_another_build(lab):
    program = lab.root / "full/1/twins"
    rows = [row.split() for row in run("nm", "-n", program).splitlines() if row[0] != " "]
    starts = [(int(row[0], 16), row[2]) for row in rows]
    sizes = [starts[i + 1][0] - at for i, (at, name) in enumerate(starts) if name == "twin"]
    text = "".join(f" twin+0x5/{size:#x}\n" for size in (*sizes, 3)) + " one+0x2/0x3\n"
    answer = post(lab, text, modules={"vmlinux": build_id(program)})
    assert chains(answer) == [[("twin", 1)], [("twin", 2)], [], []]
    reasons = [line["reasons"] for line in answer["lines"][2:]]
    assert reasons == [["ambiguous_symbol"], ["size_mismatch"]]
    assert "another build" in answer["summary"][-1]


def test_several_builds_are_listed_and_none_is_picked(lab):
    [line] = post(lab, "boot\n/srv/twins(+0x1130)[0x55fe8379a130]")["lines"]
    ids = {build_id(lab.root / f"full/{number}/twins") for number in (1, 2)}
    assert {build["build_id"] for build in line["candidates"]} == ids
    assert (line["input_line"], line["frames"], line["reasons"]) == (2, [], ["ambiguous_build"])


def test_only_the_command_opens_paths(lab):
    program = lab.root / "unindexed/prog"
    text = f"{program}(+0x1130)[0x55fe8379a130]\n"
    assert build_id(program) in trace(lab, text).stderr
    assert post(lab, text)["lines"][0]["reasons"] == ["no_build_id"]


def test_other_lines_pass_byte_for_byte(lab):
    noise = b"\xef\xbb\xbfcaf\xe9\r\n\0\x0c\x1b[1mtable[0x10] = 1\rlone\n"
    frame = f"./fixed(main+{lab.back - lab.symbols['main'][0]:#x})[{lab.back:#x}]\n"
    text = noise + frame.encode() + noise[:-1]
    command = [*COMMAND, "trace", "--data", lab.root / "data"]
    printed = subprocess.run(command, input=text, capture_output=True, check=True).stdout
    middle = rb"\S+ middle at \S+:7:3 \(inlined\)\n\S+ main at \S+:12:3\n"
    assert re.fullmatch(re.escape(noise) + middle + re.escape(noise[:-1]), printed)
    answer = lab.server.request("POST", "/trace", text)
    assert answer.body == printed
    assert "resolved 1/1 user" in unquote(answer.headers["X-Symserver-Hint"])


def test_the_summary_header_stays_short_enough_for_a_proxy(lab):
    text = "".join(f"/srv/{'字' * 60}{number}(+0x10)[0x10]\n" for number in range(30))
    hint = lab.server.request("POST", "/trace", text.encode()).headers["X-Symserver-Hint"]
    assert "字" in unquote(hint) and len(hint) < 3500


def test_utf16_and_the_systemtap_style(lab):
    text = f"/srv/fixed[{lab.back:#x}]\n".encode("utf-16")
    main, size = lab.symbols["main"]
    wanted = f"{lab.back:#x} : main+{lab.back - main:#x}/{size:#x} [/srv/fixed] at "
    assert wanted in trace(lab, text, "--style", "systemtap").stdout
    assert wanted in lab.server.request("POST", "/trace?style=systemtap", text).body.decode()


def test_a_pipe_is_answered_before_it_ends(lab):
    command = [*COMMAND, "trace", "--server", lab.server.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for line, wanted in zip(
            composed(lab)["systemtap"].splitlines(), (b"fault", b"middle"), strict=True
        ):
            process.stdin.write(f"{line}\n".encode())
            process.stdin.flush()
            assert wanted in process.stdout.readline()
        process.stdin.close()


def test_names_from_binaries_stay_text(lab, tmp_path):
    write_files(tmp_path, {"a.c": "int main(void) { return 0; }"})
    shell("gcc a.c -o a; objcopy --redefine-sym main=$'bad\\e[2J' a", tmp_path)
    index(tmp_path / "data", tmp_path / "a")
    text = f"#0 0x1 ({tmp_path}/a+{symbols(tmp_path / 'a')['bad' + chr(27) + '[2J'][0]:#x})\n"
    assert " in bad\\x1b[2J " in symserver("trace", "--data", tmp_path / "data", input=text).stdout


def test_source_lines(lab):
    [top, _] = post(lab, composed(lab)["android"], "?source_lines=1")["lines"]
    assert top["frames"][0]["source"] == {"first_line": 4, "lines": CRASH.splitlines()[3:6]}


@pytest.mark.parametrize(
    ("query", "body", "status", "named"),
    [
        ("?style=gdb", {"text": ""}, 400, "style"),
        ("", {"txt": ""}, 400, "txt"),
        ("", {"text": "", "modules": {"a": "xyz"}}, 400, "modules"),
        ("", {"text": "", "maps": "nonsense"}, 422, "maps"),
    ],
)
def test_bad_requests(lab, query, body, status, named):
    answer = lab.server.post(f"/trace{query}", body, {"Content-Type": "application/json"})
    assert answer.status == status
    assert named in answer.json()["error"]["message"]


def test_a_body_past_the_limit(lab):
    answer = lab.server.request("POST", "/trace", headers={"Content-Length": str(1 << 40)})
    assert (answer.status, answer.json()["error"]["code"]) == (413, "too_large")
