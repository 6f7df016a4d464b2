"""`POST /unwind`, with registers and stacks that gdb takes from a running program."""

import base64
import json
import random

import pytest

from symserver.process.model import MemoryMap, listed_mapping
from symserver.unwind import HINTS, Unwinder
from symserver.wire.provider import SymbolProvider
from tests.support.product import index, serving, symserver
from tests.support.tools import build_id, build_program, run, split_program
from tests.unwind.programs import HOSTED
from tests.unwind.support import GDB, backtrace, commands, functions, native_core

# Every instruction from main on: prologues, epilogues, the PLT, and the dynamic linker's binding.
_SINGLE_STEP = """
import base64, json
samples = []
maps = [line.split() for line in open(f"/proc/{gdb.selected_inferior().pid}/maps")]
top = next(int(row[0].split("-")[1], 16) for row in maps if row[-1] == "[stack]")
names = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip".split()
for _ in range(250):
    frame = gdb.newest_frame()
    registers = {name: int(frame.read_register(name)) % 2**64 for name in names}
    stack = gdb.selected_inferior().read_memory(registers["rsp"], top - registers["rsp"])
    addresses = []
    while frame:
        if frame.type() == gdb.NORMAL_FRAME:
            addresses.append(hex(frame.pc()))
        frame = frame.older()
    samples.append([{"registers": registers, "stack": base64.b64encode(stack).decode()}, addresses])
    gdb.execute("stepi", to_string=True)
print("SAMPLES", json.dumps([[row for row in maps if "x" in row[1] and "/" in row[-1]], samples]))
"""


@pytest.fixture(scope="module")
def sampled(program):
    """A request, and gdb's addresses for each of its threads."""
    script = commands("set backtrace past-main on", "break *main", "run plain")
    output = run(*GDB, *script, "-ex", f"python exec({_SINGLE_STEP!r})", program)
    maps, samples = json.loads(output.partition("SAMPLES")[2])
    mappings = [
        {
            **dict(zip(("start", "end"), (f"0x{n}" for n in row[0].split("-")), strict=True)),
            "offset": f"0x{row[2]}",
            "build_id": build_id(row[-1]),
            "path": row[-1],
        }
        for row in maps
    ]
    threads, expected = zip(*samples, strict=True)
    return {"architecture": "x86_64", "mappings": mappings, "threads": threads}, list(expected)


@pytest.fixture(scope="module")
def server(data, sampled):
    symserver("index", "--data", data, *(mapping["path"] for mapping in sampled[0]["mappings"]))
    with serving(data) as server:
        yield server


def addresses(thread):
    return [result["address"] for result in thread["results"]]


def test_every_instruction_unwinds_as_in_gdb(server, sampled):
    request, expected = sampled
    threads = server.post("/unwind", request).json()["threads"]
    assert [addresses(thread) for thread in threads] == expected
    assert not any("stopped" in thread for thread in threads)
    assert "strcmp@plt" in {functions(thread)[0] for thread in threads}


def test_a_short_stack_and_a_missing_build_say_so(server, sampled):
    request, expected = sampled
    first = request["threads"][0]
    short = first | {"stack": base64.b64encode(base64.b64decode(first["stack"])[:12]).decode()}
    [thread] = server.post("/unwind", request | {"threads": [short]}).json()["threads"]
    assert (addresses(thread), thread["stopped"]) == (expected[0][:2], "stack_truncated")
    unknown = [mapping | {"build_id": "ab" * 20} for mapping in request["mappings"]]
    answer = server.post("/unwind", request | {"threads": [first], "mappings": unknown})
    [thread] = answer.json()["threads"]
    assert (addresses(thread), thread["stopped"]) == (expected[0][:1], "module_unavailable")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"architecture": "vax"}, "architecture"),
        ({"threads": [{"registers": {"rip": 1}, "stack": ""}]}, "threads[0].registers"),
        ({"threads": [{"registers": {"rip": "16", "rsp": 1}, "stack": ""}]}, "registers.rip"),
        ({"mappings": [{"start": 0, "end": 9, "offset": 0}] * 2}, "overlap"),
    ],
)
def test_a_bad_request_names_the_field(server, sampled, change, field):
    answer = server.post("/unwind", sampled[0] | {"threads": []} | change)
    assert answer.status == 400
    assert field in answer.json()["error"]["message"]


def test_a_server_gives_the_same_backtrace_as_its_store(server, data, core):
    done = symserver("backtrace", "--server", server.url, "--json", core)
    assert json.loads(done.stdout) == backtrace(data, core)


def test_a_path_in_a_request_is_only_a_label(server, sampled):
    request, _ = sampled
    unnamed = [mapping | {"build_id": None} for mapping in request["mappings"]]
    change = {"threads": request["threads"][:1], "mappings": unnamed}
    [thread] = server.post("/unwind", request | change).json()["threads"]
    assert (functions(thread), thread["stopped"]) == ([None], "no_build_id")


def test_a_server_with_only_the_debug_file_does_not_hide_the_next(server, data, tmp_path):
    program = build_program(tmp_path, "gcc -O1 -g", {"crash.c": HOSTED})
    core = native_core(program, "plain")
    index(tmp_path / "data", split_program(program)[1])
    index(data, program)
    program.unlink()
    with serving(tmp_path / "data") as first:
        done = symserver(
            "backtrace", "--json", core, env={"DEBUGINFOD_URLS": f"{first.url} {server.url}"}
        )
    [thread] = json.loads(done.stdout)["threads"]
    assert "main" in functions(thread) and "stopped" not in thread


class Serves(SymbolProvider):
    def __init__(self, blob):
        self.blob = blob

    def cfi(self, build_id):
        return self.blob

    def answer(self, request):
        raise AssertionError("unwinding asks for no addresses")

    def close(self):
        pass


def test_damaged_unwind_data_only_ends_the_stack(server, sampled, program):
    request, _ = sampled
    blob = server.get(f"/buildid/{build_id(program)}/cfi").body
    mapping = next(each for each in request["mappings"] if each["path"] == str(program))
    region = listed_mapping(
        *(int(mapping[key], 16) for key in ("start", "end", "offset")), "ab", "prog"
    )
    samples = [(t["registers"], base64.b64decode(t["stack"])) for t in request["threads"][:30:3]]
    chance = random.Random(1)
    reasons = set()
    for _ in range(1000):
        damaged = bytearray(blob)
        for _ in range(4):
            damaged[chance.randrange(len(blob))] = chance.randrange(256)
        unwinder = Unwinder(Serves(bytes(damaged)))
        space = unwinder.address_space(MemoryMap([region]))
        for registers, stack in samples:
            reasons.add(
                unwinder.unwind(space, "x86_64", registers, stack, registers["rsp"]).stopped
            )
    assert "malformed" in reasons
    assert reasons <= {None, *HINTS}
