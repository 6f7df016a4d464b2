from urllib.parse import unquote

import pytest

from tests.profiles.support import SPINNING, parse_folded, spinning
from tests.support.product import serving, symserver
from tests.support.tools import build_id, symbols


@pytest.fixture(scope="module")
def server(host):
    with serving(host.store, env={"SYMSERVER_MAX_UPLOAD_SIZE": "200000"}) as running:
        yield running


def test_the_command_with_a_server(host, server):
    done = symserver("profile", "--server", server.url, host.recording, "--format", "folded")
    assert parse_folded(done.stdout) == host.stacks


def test_the_route_gives_stacks_and_the_summary(host, server):
    answer = server.request("POST", "/profile?format=folded", host.recording.read_bytes())
    assert spinning(parse_folded(answer.body.decode())).keys() == SPINNING
    summary = unquote(answer.headers["X-Symserver-Hint"])
    assert summary.startswith("resolved ")
    assert "code made at run time" in summary


def test_the_server_opens_no_path_from_a_profile(host, server, tmp_path):
    program = tmp_path / "renamed"
    program.write_bytes((host.directory / "full/first").read_bytes())
    text = f"app 1 1.0: cycles:\n {symbols(program)['in_child'][0]:x} [unknown] ({program})\n"
    assert server.request("POST", "/profile?format=folded", text).body == b"app;[renamed] 1\n"
    route = f"/profile?format=folded&show_modules=true&module=renamed={build_id(program)}"
    assert server.request("POST", route, text).body == b"app;in_child [renamed] 1\n"


@pytest.mark.parametrize(
    ("query", "size", "status", "word"),
    [("format=png", 1, 400, "format"), ("", 9, 400, "perf.data"), ("", 200_001, 413, "max_upload")],
)
def test_refusals(server, query, size, status, word):
    answer = server.request("POST", f"/profile?{query}", b"x" * size)
    assert (answer.status, word in answer.json()["error"]["message"]) == (status, True)
