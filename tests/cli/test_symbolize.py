import io
import json
import re
import socket
import subprocess

import pytest

from symserver.cli.main import main
from tests.support import tools
from tests.support.product import COMMAND, index, serving


@pytest.fixture(scope="module")
def data(tmp_path_factory, sample):
    directory = tmp_path_factory.mktemp("data")
    index(directory, sample.debug, sample.stripped)
    return directory


@pytest.fixture(scope="module")
def server(data):
    with serving(data, "--workers=1") as server:
        yield server


@pytest.fixture(scope="module")
def leaf(sample):
    return tools.address_of(sample.full, "leaf")


@pytest.fixture(scope="module")
def chain(sample, leaf):
    """What is printed for `leaf`, made from llvm-symbolizer's answer."""
    _, inner, _, outer = tools.run("llvm-symbolizer-19", "-e", sample.full, hex(leaf)).split()
    inner, outer = (place.replace("/./", "/") for place in (inner, outer))
    return f"{leaf:#x}  twice at {inner} (inlined)\n{' ' * len(hex(leaf))}  leaf at {outer}\n"


@pytest.fixture
def symbolize(server, sample, monkeypatch, capsys):
    """Runs the command in this process. By default it asks the server about the sample."""
    monkeypatch.setenv("DEBUGINFOD_URLS", server.url)

    def symbolize(*arguments, stdin=b"", build=("-e", sample.stripped), status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        assert main(["symbolize", *map(str, (*build, *arguments))]) == status
        return capsys.readouterr()

    return symbolize


@pytest.fixture
def dead_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def test_each_source_of_answers(symbolize, server, data, leaf, chain, dead_url, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", f"ima:ignore {dead_url} {server.url}/")
    assert symbolize(hex(leaf)) == (chain, "")
    monkeypatch.setenv("DEBUGINFOD_URLS", dead_url)
    assert symbolize(hex(leaf), "--server", server.url) == (chain, "")
    assert symbolize(hex(leaf), "--data", data) == (chain, "")
    assert f"no answer from {dead_url}: Connection refused" in symbolize("1", status=1).err


def test_spellings_of_ids_and_addresses(symbolize, sample, leaf, chain):
    words = [f"{leaf:x}", f"0X{leaf:016X}", f"{leaf:x},\n{leaf:#x}"]
    assert symbolize(*words, build=("--build-id", sample.build_id.upper())).out == chain * 4


def test_run_time_return_addresses(symbolize, leaf):
    address = hex(0x7F0000000000 + leaf + 1)
    output = symbolize("--load-bias=7f0000000000", "--return-addresses", address).out
    assert output.startswith(f"{address}  twice at ")


def test_json_is_the_servers_answer(symbolize, server, sample, leaf):
    [module] = json.loads(symbolize("--json", stdin=f"{leaf:x}\n10\n".encode()).out)["modules"]
    assert module["results"] == server.symbolize(sample.build_id, [leaf, 16])["results"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_lists_as_people_save_them(symbolize, leaf, chain, encoding):
    text = f'# crash\r\n\r\n {leaf:x}, "{leaf:#x}" # two\r{leaf:x}'
    assert symbolize(stdin=text.encode(encoding)) == (chain * 3, "")


def test_bad_lines_are_named_and_the_rest_answered(symbolize, leaf, chain):
    text = f"main+four\n{leaf:x}\n#0 {leaf:#x} in leaf ()\n{1 << 64:x}\n"
    output, errors = symbolize(stdin=text.encode(), status=1)
    assert output == chain
    assert re.findall(r"standard input, line (\d)", errors) == ["1", "3", "4"]


def test_a_coprocess_is_answered_line_by_line(server, sample, leaf, chain):
    command = ["timeout", "60", *COMMAND, "symbolize", "--server", server.url, "-e", sample.full]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        for _ in range(2):
            print(hex(leaf), file=process.stdin, flush=True)
            assert process.stdout.readline() + process.stdout.readline() == chain
    assert process.returncode == 0


def test_what_is_unresolved_is_explained_once_and_is_no_failure(symbolize):
    output, errors = symbolize("10", "11")
    assert output == "0x10  ?? [outside_code]\n0x11  ?? [outside_code]\n"
    assert errors.count("outside_code") == 1
    assert "abcd: missing" in symbolize("10", build=("--build-id", "abcd")).err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--build-id", "abc", "1"], 2, "--build-id: 'abc' is neither"),
        (["--build-id", "", "1"], 2, "--build-id: '' is neither"),
        (["--build-id", "ab", "main"], 2, "'main' is not a hex address"),
        (["--build-id", "ab", ""], 2, "'' is not a hex address"),
        (["--build-id", "ab", "--load-bias", "", "1"], 2, "'' is not a hex address"),
        (["-e", "", "1"], 2, "-e needs the name of a file"),
        (["-e", "absent", "1"], 1, "absent: No such file"),
        (["-e", __file__, "1"], 1, f"{__file__}: not an ELF file"),
        (["--build-id", "ab", "--data", "absent", "1"], 1, "there is no store at"),
    ],
)
def test_mistakes(symbolize, arguments, status, message):
    output, errors = symbolize(*arguments, build=(), status=status)
    assert output == ""
    assert message in errors
