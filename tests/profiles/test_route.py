from urllib.parse import unquote

import pytest
from urllib3 import encode_multipart_formdata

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


def post_form(server, query, parts, cut=0):
    body, content_type = encode_multipart_formdata([(name, ("f", data)) for name, data in parts])
    body = body[: len(body) - cut]
    return server.request("POST", f"/profile?{query}", body, {"Content-Type": content_type})


def test_a_form_brings_two_profiles(host, server):
    program = host.directory / "full/first"
    old = f"app 1 1.0: 7 cycles:\n {symbols(program)['in_child'][0]:x} [unknown] (/srv/app)\n"
    parts = [("base", old), ("profile", "app 1 1.0: 9 cycles:\n 10 f (/gone)\n")]
    query = f"format=folded&weight=period&base_module=app={build_id(program)}"
    answer = post_form(server, query, parts)
    assert answer.body == b"app;f 0 9\napp;in_child 9 0\n"
    assert "base: resolved 1/1" in unquote(answer.headers["X-Symserver-Hint"])
    alone = post_form(server, "format=folded", [("profile", host.recording.read_bytes())])
    assert spinning(parse_folded(alone.body.decode())).keys() == SPINNING
    for words, refused in {
        "whole multipart": post_form(server, "", parts, cut=20),
        "lacks the part profile": post_form(server, "", parts[:1]),
        "at most one base": post_form(server, "", parts * 2),
        "part base: it is empty": post_form(server, "", [("base", ""), parts[1]]),
        "need a form": post_form(server, query, parts[1:]),
    }.items():
        assert (refused.status, words in refused.json()["error"]["message"]) == (400, True)


def test_maps_that_cannot_be_read_are_refused(server):
    def post(maps):
        parts = {"profile": "app 1 1.0: cycles:\n 10 f (/srv/app)\n", "maps": maps}
        head = '--edge\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
        body = "".join(head.format(*part) for part in parts.items()) + "--edge--\r\n"
        headers = {"Content-Type": "multipart/form-data; boundary=edge"}
        return server.request("POST", "/profile", body.encode(), headers)

    assert post("1000-2000 r-xp 00000000 fe:00 7 /srv/app").status == 200
    refused = post("the wrong file")
    assert refused.status == 400 and b"/proc/PID/maps" in refused.body
