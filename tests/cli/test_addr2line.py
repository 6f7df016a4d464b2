"""`symbolize` in the place of GNU addr2line, and on files that no server knows."""

import io
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from symserver.cli.main import main
from tests.support import tools
from tests.support.product import COMMAND, index, serving

SOURCES = {
    "h.h": """extern volatile int v;
namespace n {
template <class T> struct Box {}; template <class T> inline int twice(int x) {
  return v * x;
}
}
""",
    "a.cc": """#include "h.h"
volatile int v;
namespace n {
__attribute__((noinline)) int leaf(int count) {
  return twice<Box<int>>(count) + 1;
}
}
int main(int c, char **) { return n::leaf(c) + 2; }
""",
}
LEAF = "_ZN1n4leafEi"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return tools.build_program(tmp_path_factory.mktemp("program"), "g++ -O2 -g", SOURCES)


@pytest.fixture(scope="module")
def stripped(program):
    return tools.split_program(program)[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory, program):
    data = tmp_path_factory.mktemp("data")
    index(data, program)
    with serving(data, "--workers=1") as server:
        yield server


@pytest.fixture
def symbolize(monkeypatch, capsys, tmp_path):
    for variable in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))

    def symbolize(*arguments, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        assert main(["symbolize", *map(str, arguments)]) == status
        return capsys.readouterr()

    return symbolize


def questions(program):
    start, size = tools.symbols(program)[LEAF]
    lines = [f"{address:x}" for address in range(start, start + size)]
    lines += [hex(tools.address_of(program, "_start")), ",", "", "10", "main+1", "nothing", "add"]
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize(
    "flags",
    [
        *("-fe", "-ie", "-ae", "-pe", "-se", "-Ce", "-afie", "-Cfipe", "-apie", "-Cfpase"),
        "--addresses --functions --inlines --demangle=auto --pretty-print --basenames --exe",
    ],
)
def test_output_is_addr2lines(symbolize, server, program, stripped, flags):
    text = questions(program)
    expected = tools.run("addr2line", *flags.split(), program, input=text)
    assert "h.h:4" in expected
    assert symbolize("--server", server.url, *flags.split(), stripped, stdin=text) == (expected, "")


def test_a_coprocess_gets_one_answer_for_each_line(server, program, stripped):
    command = ["timeout", "60", *COMMAND, "symbolize", "--server", server.url, "-fe", stripped]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        for line in (",", hex(tools.address_of(program, LEAF)), "", "-"):
            print(line, file=process.stdin, flush=True)
            answer = process.stdout.readline() + process.stdout.readline()
            assert answer == tools.run("addr2line", "-fe", program, input=f"{line}\n")
    assert process.returncode == 0


@pytest.mark.parametrize(
    "script",
    [
        "g++ -O2 -g a.cc -Wl,--build-id=none -o prog",
        "g++ -O2 -g a.cc -m32 -nostdlib -Wl,--build-id=none,-emain,--defsym=_start=main -o prog",
        "g++ -O2 a.cc -o prog",
        "g++ -O2 -g a.cc -o all; objcopy --only-keep-debug all dbg;"
        " objcopy -S --add-gnu-debuglink=dbg all prog",
    ],
)
def test_a_file_that_nobody_knows(symbolize, tmp_path, script):
    tools.shell(script, tools.write_files(tmp_path, SOURCES))
    program = tmp_path / "prog"
    address = hex(tools.address_of(tmp_path / "all" if "dbg" in script else program, LEAF))
    expected = tools.run("addr2line", "-Cafie", program, address)
    assert "n::leaf(int)" in expected
    assert symbolize("-Cafie", program, address).out == expected
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("symserver/scratch/*"))


def test_the_file_beats_a_store_that_has_less(symbolize, tmp_path, program, stripped):
    index(tmp_path / "data", stripped)
    asked = ("--data", tmp_path / "data", hex(tools.address_of(program, LEAF)))
    assert "h.h:4" in symbolize("-e", program, *asked).out
    assert "h.h" not in symbolize("-e", stripped, *asked).out  # so the store has gained nothing


def test_variables_and_source_lines(symbolize, program):
    asked = ("-e", program, hex(tools.address_of(program, LEAF)), "--source-lines=1", "--variables")
    output = symbolize(*asked).out
    assert re.search(
        r"  4 \| __attr.*\n +> 5 \|   return twice<Box<int>>\(count\) \+ 1;\n +6 \| }\n", output
    )
    assert "parameter count: int, in rdi\n" in output
    [module] = json.loads(symbolize(*asked, "--json").out)["modules"]
    assert module["build_id"] == tools.build_id(program)
    assert module["results"][0]["frames"][0]["source"]["lines"][1] == "  return v * x;"


@pytest.mark.parametrize("flags", ["-f --json", "-i --variables", "--source-lines=-1"])
def test_flags_that_cannot_be_met(symbolize, program, flags):
    assert flags.split()[-1][:6] in symbolize("-e", program, *flags.split(), "1", status=2).err
