"""`--program`, on real crashes that print bare addresses and leave no maps."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.support.product import index, serving, symserver
from tests.support.tools import build_id, run, shell, write_files

BARE = r"""#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
volatile long sink;
void relay(void (*)(void));
void report(int number) {
  void *stack[20];
  int depth = backtrace(stack, 20);
  fputs("stack backtrace:\n", stderr);
#ifdef STATIC
  backtrace_symbols_fd(stack, depth, 2);
#else
  for (int n = 0; n < depth; n++) fprintf(stderr, "%4d: %18p - <unknown>\n", n, stack[n]);
#endif
  _exit(1);
}
void fault(void) { *(volatile int *)0 = 1; }
void pay(void) { fault(); sink++; }
#if RELEASE > 1
void refund(void) { __asm__(".fill 300,1,0x90"); }
#endif
void order(void) { relay(pay); sink++; }
int main(void) { signal(SIGSEGV, report); order(); return 0; }
"""
RELAY = "void carry(void (*)(void));\nvoid relay(void (*then)(void)) { carry(then); }\n"
CARRY = """static void third(void (*then)(void)) { then(); }
static void second(void (*then)(void)) { third(then); }
static void first(void (*then)(void)) { second(then); }
void carry(void (*then)(void)) { first(then); }
"""
RUST = """#[inline(never)]
fn boom(n: usize) { if n > 0 { panic!("boom"); } }
fn main() { boom(std::env::args().count()); println!("not reached"); }
"""
GLOG = """#include <glog/logging.h>
static void fall(int *p) { *p = 1; }
static void stumble() { fall(nullptr); }
static void walk() { stumble(); }
int main(int, char **words) {
  google::InitGoogleLogging(words[0]);
  google::InstallFailureSignalHandler();
  walk();
}
"""
BUILD = """mkdir -p full/1 full/2 full/lib host unindexed
cc="gcc -g -fno-toplevel-reorder -Wl,--build-id"
$cc -shared -fPIC carry.c -o full/lib/libcarry.so
$cc -shared -fPIC relay.c -Lfull/lib -lcarry -o full/lib/librelay.so
linked="-Lfull/lib -lrelay -Wl,-rpath-link,full/lib"
$cc bare.c $linked -o full/1/shop
$cc bare.c $linked -DRELEASE=2 -o full/2/shop
$cc bare.c $linked -no-pie -o full/1/fixed
$cc bare.c $linked -no-pie -DRELEASE=2 -o unindexed/fixed
$cc bare.c relay.c carry.c -static -DSTATIC -o full/1/static
$cc bare.c relay.c carry.c -o unindexed/lean
objcopy --only-keep-debug unindexed/lean full/1/lean.debug
cp full/2/shop full/2/newer
cp "$(gcc -print-file-name=libc.so.6)" full/lib
rustc -g -C link-arg=-Wl,--build-id panic.rs -o full/1/panic
g++ -g -Wl,--build-id logged.cc -lglog -o full/1/logged
for name in panic logged; do strip full/1/$name -o host/$name; done
"""
OWN = ["report", "fault", "pay", "order", "main", "_start"]
CARRIED = ["third", "second", "first", "carry"]
THIN = "build_guessed"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("program")
    sources = {"bare.c": BARE, "relay.c": RELAY, "carry.c": CARRY}
    write_files(root, sources | {"panic.rs": RUST, "logged.cc": GLOG})
    shell(BUILD, root)
    index(root / "data", root / "full")
    with serving(root / "data") as server:
        yield SimpleNamespace(root=root, server=server)


def crash(lab, path):
    environment = {"RUST_BACKTRACE": "full", "LD_LIBRARY_PATH": lab.root / "full/lib"}
    done = subprocess.run([lab.root / path], env=environment, capture_output=True, text=True)
    return done.stderr


def post(lab, text, program):
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    answer = lab.server.post("/trace", {"text": text, "program": program}, headers)
    assert answer.status == 200, answer.body
    return answer.json()


def names(answer, module=None):
    lines = [line for line in answer["lines"] if module in (None, line.get("module"))]
    return [line["frames"][-1]["function"] for line in lines if line["frames"]]


def rust_stack(addresses):
    lines = (
        f"{number:4}: {address:#18x} - <unknown>\n" for number, address in enumerate(addresses)
    )
    return "stack backtrace:\n" + "".join(lines)


def test_each_report_of_a_log_gets_its_own_bias_and_release(lab):
    log = "".join(crash(lab, f"full/{release}/shop") for release in (1, 2, 1))
    answer = post(lab, log, "shop")
    assert names(answer, "shop") == OWN * 3
    taken = [line["build_id"] for line in answer["lines"] if line.get("module") == "shop"]
    assert taken[:: len(OWN)] == [build_id(lab.root / f"full/{n}/shop") for n in (1, 2, 1)]


def test_the_libraries_of_its_libraries_are_tried_and_a_lone_address_is_left_alone(lab):
    answer = post(lab, crash(lab, "full/1/shop"), "shop")
    assert names(answer, "libcarry.so") == CARRIED
    [left] = [line for line in answer["lines"] if "module" not in line]  # it is in `relay`
    assert not left["frames"]
    assert "--program could not place" in left["hint"]


@pytest.mark.parametrize("name", ["fixed", "static"])
def test_a_program_that_cannot_move(lab, name):
    found = names(post(lab, crash(lab, f"full/1/{name}"), name))
    assert [each for each in found if each in OWN + CARRIED] == [*OWN[:3], *CARRIED, *OWN[3:]]


@pytest.mark.parametrize(
    ("ran", "stored"), [("full/1/shop", "newer"), ("unindexed/fixed", "fixed")]
)
def test_another_release_names_nothing(lab, ran, stored):
    answer = post(lab, crash(lab, ran), stored)
    assert not set(names(answer)) & {*OWN, "refund"}
    assert answer["lines"][0]["hint"]


def test_few_addresses_in_libc_are_left_alone_or_marked(lab):
    listing = run("objdump", "-d", "--disassemble=getaddrinfo", lab.root / "full/lib/libc.so.6")
    returns = [int(each, 16) for each in re.findall(r"\tcall .*\n *(\w+):", listing)]
    addresses = [0x7F12_3456_7000 + address for address in returns[::7]]
    two, three, six = (post(lab, rust_stack(addresses[:n]), "libc.so.6") for n in (2, 3, 6))
    assert names(two) == []
    assert "chance" in two["lines"][0]["hint"]
    assert [THIN in line.get("reasons", ()) for line in three["lines"]] == [True] * 3
    assert three["text"].count(f"[{THIN}]") == 3
    assert [name.endswith("getaddrinfo") for name in names(six)] == [True] * 6
    assert THIN not in six["text"]


def test_stripped_rust_by_name_id_and_path(lab):
    report, path = crash(lab, "host/panic"), lab.root / "host/panic"
    for program in ("panic", build_id(path).upper()):
        assert {"panic::boom", "panic::main"} <= set(names(post(lab, report, program)))
    done = symserver("trace", "--server", lab.server.url, "--program", path, input=report)
    assert re.search(r"- panic::boom\n +at \S+panic.rs:2:", done.stdout)
    assert THIN not in done.stdout


def test_glog(lab):
    found = names(post(lab, crash(lab, "host/logged"), "logged"), "logged")
    assert [name.partition("(")[0] for name in found[-5:]] == [
        *("fall", "stumble", "walk", "main", "_start")
    ]


def test_a_local_file_stands_in_for_an_executable_that_is_not_stored(lab):
    report, path = crash(lab, "unindexed/lean"), lab.root / "unindexed/lean"
    on_server = post(lab, report, str(path))  # the server must not open that path
    assert names(on_server) == []
    assert "debug file" in on_server["lines"][0]["hint"]
    done = symserver("trace", "--server", lab.server.url, "--program", path, input=report)
    assert re.search(r"- pay\n +at \S+bare.c:19", done.stdout)


@pytest.mark.parametrize("program", ["absent", "ab" * 20, "a\0b", "x" * 5000])
def test_a_program_that_is_not_stored(lab, program):
    report = crash(lab, "full/1/shop")
    answer = post(lab, report, program)
    assert answer["text"] == report
    assert program[:20] in answer["lines"][0]["hint"]


def test_what_looks_like_a_trampoline_does_not_reach_into_the_next_report(lab):
    unknown = "/lib/libc.so.6(+0x7ffffff0)[0x7f007ffffff0]\nAnother crash:\n"
    answer = post(lab, unknown + crash(lab, "full/1/static"), "static")
    assert [line["return_address"] for line in answer["lines"][:2]] == [True, True]
