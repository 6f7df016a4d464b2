"""Tokens, and which route needs which."""

import asyncio
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from symserver.settings import Settings
from symserver.symbolize.service import open_service
from symserver.web.app import make_app
from tests.support import product, tools
from tests.uploads.support import bearer, guarded_server, put

ASKING = ("/symbolize", "/buildid/{id}/units", "/trace", "/profile", "/unwind", "/backtrace")
ASKING += (
    "/builds/check",
    "/builds/biases",
    "/layouts",
    "/builds/blocks",
    "/builds/releases",
    "/fetch",
)


@pytest.fixture(scope="module")
def private(tmp_path_factory, sample):
    with guarded_server(tmp_path_factory.mktemp("data"), require_read_token="true") as server:
        assert put(server, "prog", sample.full.read_bytes()).status == 200
        yield server


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    async def list_routes():
        options = Settings(str(tmp_path_factory.mktemp("data")))
        async with open_service(options, create=True) as service:
            router = make_app(service).router
            return {(route.method, route.resource.canonical) for route in router.routes()}

    return asyncio.run(list_routes())


def who_may(method, route, is_private):
    if method == "OPTIONS" or route in ("/healthz", "/livez", "/ui", "/ui/{name}"):
        return {None, "read", "upload", "admin"}
    if route in ("/upload/{name}", "/uploads/missing"):
        return {"upload", "admin"}
    if route == "/v1development/profiles":
        return {"upload", "admin"} if is_private else {None, "read", "upload", "admin"}
    if method not in ("GET", "HEAD") and not (method == "POST" and route in ASKING):
        return {"admin"}
    if not is_private:
        return {None, "read", "upload", "admin"}
    return {"read", "admin"} | ({"upload"} if route == "/buildid/{id}" else set())


@pytest.mark.parametrize("is_private", [False, True])
def test_every_route_is_guarded(server, private, routes, is_private):
    server = private if is_private else server
    assert {("PUT", "/upload/{name}"), ("GET", "/healthz"), ("POST", "/symbolize")} <= routes
    for method, route in routes:
        path = re.sub(r"\{\w+\}", "abcd", route.replace("{ignored}", "").replace("{path}", "/a"))
        for scope in (None, *server.tokens):
            headers = bearer(server.tokens[scope]) if scope else {}
            answer = server.request(method, path, headers=headers)
            status = answer.status
            assert b"not_found" not in answer.body and status != 405, f"{path} misses {route}"
            if scope in who_may(method, route, is_private):
                assert status not in (401, 403), (method, route, scope)
            else:
                assert status == (403 if scope else 401), (method, route, scope)


@pytest.mark.parametrize("value", ["Bearer", "Bearer sym_0", "Basic YTpi", "Bearer \xff\xfe", ""])
def test_bad_credentials(private, value):
    answer = private.get("/", {"Authorization": value})
    assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_token_works_until_it_is_revoked(private):
    def token(*arguments, status=0):
        return product.symserver("token", "--data", private.data, *arguments, status=status)

    secret = token("create", "ci", "--scope", "upload", "--scope", "read").stdout.strip()
    assert private.get("/", bearer(secret)).status == 200
    assert "already" in token("create", "ci", "--scope", "admin", status=1).stderr
    listed = token("list", "--json").stdout
    scopes = {entry["name"]: entry["scopes"] for entry in json.loads(listed)["tokens"]}
    assert scopes["ci"] == ["read", "upload"]
    stored = b"".join(path.read_bytes() for path in private.data.glob("catalog.*"))
    assert secret not in listed and secret.encode() not in stored
    token("revoke", "ci")
    assert private.get("/", bearer(secret)).status == 401
    assert "no token named ci" in token("revoke", "ci", status=1).stderr
    assert "--scope" in token("create", "ci", status=2).stderr


@pytest.mark.parametrize("encoding", ["identity", "zstd"])
def test_private_answers_stay_out_of_shared_caches(server, private, sample, encoding):
    put(server, "prog", sample.full.read_bytes())
    for asked, expected in ((server, "public"), (private, "private, no-cache")):
        headers = bearer(asked.tokens["read"]) | {"Accept-Encoding": encoding}
        answer = asked.get(f"/buildid/{sample.build_id}/debuginfo", headers)
        assert (answer.status, answer.headers["Cache-Control"]) == (200, expected)


@pytest.mark.parametrize("has_token", [True, False])
def test_real_clients_use_the_headers_file(private, sample, tmp_path, has_token):
    shutil.copy(sample.stripped, tmp_path / "program")
    line = f"Authorization: Bearer {private.tokens['read']}\n"
    (tmp_path / "headers").write_text(line if has_token else "")

    def output(*command):
        env = private.client_env(tmp_path / Path(command[0]).name)
        env |= {"DEBUGINFOD_HEADERS_FILE": str(tmp_path / "headers")}
        command = ("env", *map("=".join, env.items()), *command)
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    leaf = hex(tools.address_of(sample.full, "leaf"))
    gdb = ("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled on", "-ex", "whatis main")
    assert (sample.build_id in output("debuginfod-find", "debuginfo", "./program")) == has_token
    assert ("twice" in output("llvm-symbolizer-19", "--obj=program", leaf)) == has_token
    assert ("int (int, char **)" in output(*gdb, "program")) == has_token
