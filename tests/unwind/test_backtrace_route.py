"""`POST /backtrace`."""

import contextlib
import lzma
import os
import signal
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
import pytest
import zstandard

from symserver.wire.crashes.backtraces import BacktraceResponse
from tests.support.product import serving, symserver, wait_until
from tests.support.tools import build_id
from tests.unwind.support import backtrace, functions, native_core
from tests.web.support import connect, head, response_on

JSON = {"Accept": "application/json"}
PLAIN = ["poke", "crash", "aligned", "main"]


@pytest.fixture(scope="module")
def server(data):
    with serving(data, env={"SYMSERVER_MAX_UPLOAD_SIZE": "32MiB"}) as server:
        yield server


def spools(data):
    return list(data.glob("**/symserver-scratch-*/body"))


def test_the_answers_are_the_commands(server, data, core):
    answer = server.request("POST", "/backtrace", lzma.compress(core.read_bytes(), preset=0), JSON)
    found = answer.json()
    assert functions(found["threads"][0])[:4] == PLAIN
    summary = found.pop("summary")
    assert found == backtrace(data, core)
    done = symserver("backtrace", "--data", data, core)
    text = server.request("POST", "/backtrace", core.read_bytes())
    assert text.body.decode() == done.stdout
    assert text.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert unquote(text.headers["X-Symserver-Hint"]).splitlines() == summary
    assert summary == done.stderr.splitlines() and not spools(data)


def test_variables(server, data, core):
    answer = server.request("POST", "/backtrace?variables=true", core.read_bytes(), JSON)
    found = answer.json()
    del found["summary"]
    assert found == backtrace(data, core, "--variables")
    # This is the type that /openapi.json describes.
    thread = msgspec.json.decode(answer.body, type=BacktraceResponse).threads[0]
    [x] = thread.results[0].frames[1].variables
    assert (x.name, x.value.value) == ("x", "2")  # the sum that `aligned` passes to `crash`


def test_no_path_that_the_core_or_the_query_names_is_opened(server, program, tmp_path):
    """The program is on the server's machine but not in its store, and has no build-id."""
    local, note = tmp_path / "unnamed", b"GNU\0" + bytes.fromhex(build_id(program))
    local.write_bytes(program.read_bytes().replace(note, b"XXX" + note[3:]))
    local.chmod(0o755)
    body = native_core(local, "plain").read_bytes()

    def ask(query):
        return server.request("POST", f"/backtrace{query}", body, JSON)

    assert functions(ask("").json()["threads"][0]) == [None]
    refused = ask(f"?module={local.name}={quote(str(local))}")
    assert refused.status == 400 and b"is no build-id" in refused.body
    # The stored program has the same code.
    given = ask(f"?module={local.name}={build_id(program)}").json()
    assert functions(given["threads"][0])[:4] == PLAIN
    assert "as the options say" in given["summary"][0]


def test_bad_bodies(server, data, core):
    bomb = zstandard.compress(core.read_bytes()) + zstandard.compress(bytes(16 << 20)) * 1024
    for body, status, words in (
        (bomb, 413, "decompressed, it is larger than max_upload_size"),
        (b"no core", 400, "the body: not a"),
        (b"", 400, "the body: "),
    ):
        answer = server.request("POST", "/backtrace", body)
        assert answer.status == status and words in answer.json()["error"]["message"]
    cut = server.request(
        "POST", "/backtrace", lzma.compress(core.read_bytes(), preset=0)[:-2], JSON
    )
    assert cut.json()["truncated"] and "xz stream is cut short" in cut.json()["summary"][0]
    assert not spools(data)


def readers_of(path, parent):
    found = []
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            with contextlib.suppress(OSError):
                if path in map(Path.readlink, Path(f"/proc/{child}/fd").iterdir()):
                    found.append(child)
                found += readers_of(path, child)
    return found


@pytest.mark.parametrize("who_goes", ["client", "worker"])
def test_no_spool_is_left_behind(server, data, core, who_goes):
    # A million empty frames keep the worker busy for seconds.
    body = zstandard.compress(core.read_bytes()) + zstandard.compress(b"") * 1_000_000
    with connect(server, head("POST /backtrace", f"Content-Length: {len(body)}") + body) as client:
        [spool] = wait_until(lambda: spools(data))
        [worker] = wait_until(lambda: readers_of(spool, server.process.pid))
        if who_goes == "worker":
            os.kill(worker, signal.SIGKILL)
            assert response_on(client).status == 503
    wait_until(lambda: not spool.parent.exists() and not Path(f"/proc/{worker}").exists())
