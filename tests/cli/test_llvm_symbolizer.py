import os
import re
import socket
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.product import index, serving

INSTALLED = Path(sysconfig.get_path("scripts"), "llvm-symbolizer-symserver")
CRASH = """#include <stdlib.h>
static inline int peek(volatile int *p) {
  return p[1];
}
__attribute__((noinline)) int use(int *p) { return peek(p) + 1; }
int main(void) {
  int *p = malloc(8);
  free(p);
  return use(p) + 1;
}
"""


@pytest.fixture(scope="module")
def crasher(tmp_path_factory):
    directory = tmp_path_factory.mktemp("with space")
    return tools.build_program(directory, "clang-19 -O1 -g -fsanitize=address", {"c.c": CRASH})


@pytest.fixture(scope="module")
def stripped(crasher):
    return tools.split_program(crasher)[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory, crasher, sample):
    data = tmp_path_factory.mktemp("data")
    index(data, crasher, sample.full)
    with serving(data, "--workers=1") as server:
        yield server


def crash(program, symbolizer, **variables):
    env = os.environ | {"ASAN_SYMBOLIZER_PATH": str(symbolizer), **variables}
    report = subprocess.run([program], env=env, capture_output=True, text=True, timeout=120).stderr
    assert "SUMMARY: AddressSanitizer: heap-use-after-free" in report
    assert "WARNING" not in report
    return report


def own_frames(report):
    return re.findall(r"#(\d+) 0x\w+ in (\w+) (.*/c\.c:\d+:\d+)", report)


def test_a_stripped_sanitized_program(server, crasher, stripped):
    expected = own_frames(crash(crasher, "/usr/bin/llvm-symbolizer-19"))
    assert [name for _, name, _ in expected[:3]] == ["peek", "use", "main"]
    assert own_frames(crash(stripped, INSTALLED, DEBUGINFOD_URLS=server.url)) == expected


@pytest.mark.parametrize("listens", [False, True])
def test_a_server_that_is_down_or_silent(stripped, listens):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        report = crash(stripped, INSTALLED, SYMSERVER_SERVER=url, DEBUGINFOD_TIMEOUT="1")
    assert "no answer" in report
    assert re.search(r"#0 0x\w+ +\(.*prog\.stripped\+0x", report)


@pytest.mark.parametrize("flags", ["", "-pa", "--no-inlines -s", "--output-style=GNU -a"])
def test_answers_are_llvm_symbolizers(server, sample, flags):
    leaf = tools.address_of(sample.full, "leaf")
    lines = [f'CODE "FILE" {leaf:#x}', f"FILE {leaf}", "'FILE' 0x1", "CODE /absent 0x1"]
    text = "".join(f"{line}\n" for line in lines)
    theirs = text.replace("FILE", str(sample.full))
    expected = tools.run("llvm-symbolizer-19", *flags.split(), input=theirs).replace("/./", "/")
    ours = text.replace("FILE", str(sample.stripped))
    env = {"SYMSERVER_SERVER": server.url}
    assert tools.run(INSTALLED, *flags.split(), input=ours, env=env) == expected


def test_every_kind_of_line_has_an_answer_of_its_shape(server, sample):
    leaf, variable = (tools.address_of(sample.full, name) for name in ("leaf", "v"))
    lines = [
        f"CODE BUILDID:{sample.build_id} {leaf:#x}",
        f'DATA "{sample.full}" {variable + 1:#x}',
        f'DATA "{__file__}" 0x1',
        f'FRAME "{sample.full}" 0x1',
        "CODE BUILDID:xyz 0x1",
        "nonsense",
    ]
    output = tools.run(INSTALLED, input="\n".join(lines), env={"SYMSERVER_SERVER": server.url})
    code, *others = output.split("\n\n")
    assert code.split("\n")[::2] == ["twice", "leaf"]
    unknown = "??\n??:0:0"
    assert others == [f"v\n{variable} 4\n??:?", "??\n0 0\n??:?", "??", unknown, unknown, ""]
