"""/metadata, CORS, /metrics, the access log and /openapi.json."""

import asyncio
import json
import re
import socket
import time
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from symserver.settings import Settings
from symserver.symbolize.service import open_service
from symserver.web.app import make_app
from tests.support import archives, product, tools
from tests.support.elfutils import metrics, wait_for_scan

MANY = 1100  # more than a page of the catalog


@pytest.fixture(scope="module")
def tree(tmp_path_factory, copies):
    tree = tmp_path_factory.mktemp("tree")
    stripped, debug = (path.read_bytes() for path in tools.split_program(copies.program))
    members = {"/usr/bin/p": stripped, "/usr/bin/sub/q*": stripped, "/usr/lib/p.debug": debug}
    archives.make_deb(tree / "p.deb", members)
    return tools.write_files(tree, {"c++ \udcff": copies.named("loose")})


@pytest.fixture(scope="module")
def server(tmp_path_factory, tree):
    env = {"SYMSERVER_CORS": "true", "SYMSERVER_ACCESS_LOG": "json"}
    with product.serving(tmp_path_factory.mktemp("data"), tree, "--workers=1", env=env) as server:
        wait_for_scan(server)
        yield server


def search(server, key, value):
    value = quote(value, safe="", errors="surrogateescape")
    answer = server.get(f"/metadata?key={key}&value={value}").json()
    assert answer["complete"] is True
    return answer["results"]


@pytest.mark.parametrize(
    ("key", "value", "files"),
    [
        ("file", "/usr/bin/p", ["/usr/bin/p"]),
        ("file", "/usr/bin", []),
        ("file", "/usr/bin/*", []),
        ("glob", "/usr/bin/*", ["/usr/bin/p"]),
        ("glob", "/*/???/p*", ["/usr/bin/p", "/usr/lib/p.debug"]),
        ("glob", "/usr/[^b]*/*", ["/usr/lib/p.debug"]),
        ("glob", r"/usr/bin/sub/q\*", ["/usr/bin/sub/q*"]),
        ("glob", r"/usr/bin/\*", []),
        ("glob", "*p", []),
    ],
)
def test_metadata_by_name(server, key, value, files):
    assert sorted(result["file"] for result in search(server, key, value)) == files


def test_metadata_fields(server, tree, copies):
    build_id = tools.build_id(copies.program)
    debug = {"type": "debuginfo", "buildid": build_id, "file": "/usr/lib/p.debug"}
    found = search(server, "buildid", build_id)
    assert len(found) == 3 and debug | {"archive": f"{tree}/p.deb"} in found
    loose = {"buildid": copies.id_of("loose"), "file": f"{tree}/c++ \\xff"}
    expected = [{"type": kind, **loose} for kind in ("debuginfo", "executable")]
    assert search(server, "file", f"{tree}/c++ \udcff") == expected
    assert search(server, "glob", f"{tree}/*") == expected
    for query in ("", "key=file", "key=name&value=x", "key=buildid&value=xyz"):
        assert server.get(f"/metadata?{query}").status == 400


def test_metadata_pages_and_a_silent_upstream(tmp_path):
    tools.shell("gcc -shared -nostdlib -s -Wl,--build-id,-N -xassembler - -o s <<<nop", tmp_path)
    names = [f"/lib/{number}" for number in range(MANY)]
    archives.make_tar(tmp_path / "many.tar", dict.fromkeys(names, (tmp_path / "s").read_bytes()))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        flags = ("--upstream", f"http://127.0.0.1:{silent.getsockname()[1]}", "--workers=1")
        env = {"SYMSERVER_METADATA_TIMEOUT": "2"}
        with product.serving(tmp_path / "data", tmp_path / "many.tar", *flags, env=env) as server:
            wait_for_scan(server)
            answer = server.get("/metadata?key=glob&value=/lib/*")
            assert server.request("OPTIONS", "/metadata").status == 405
            assert "/metadata" not in server.log()
    assert answer.json()["complete"] is False
    assert sorted(result["file"] for result in answer.json()["results"]) == sorted(names)
    assert "Access-Control-Allow-Origin" not in answer.headers


def test_cors(server, copies):
    for path in (f"/buildid/{copies.id_of('loose')}/debuginfo", "/buildid/00/debuginfo", "/none"):
        assert server.get(path).headers["Access-Control-Allow-Origin"] == "*"
    preflight = server.request("OPTIONS", "/symbolize")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert "POST" in preflight.headers["Access-Control-Allow-Methods"]
    assert "authorization" in preflight.headers["Access-Control-Allow-Headers"]


def test_metrics_count_what_was_asked(server, copies):
    before = metrics(server)
    leaf, build_id = tools.address_of(copies.program, "leaf"), copies.id_of("loose")
    server.symbolize(build_id, [leaf, 1, 2])
    server.symbolize(build_id, [leaf, 3], {"format": "compact"})
    server.symbolize("00", [leaf])
    server.get(f"/buildid/{build_id}/executable")
    server.get("/made/up")
    expected = {
        "symserver_addresses_total": 6,
        'symserver_unresolved_addresses_total{reason="outside_code"}': 3,
        'symserver_unresolved_addresses_total{reason="module_unavailable"}': 1,
        'symserver_unresolved_addresses_total{reason="no_line_info"}': 0,
        "symserver_units_decoded_total": 1,
        'symserver_cache_hits_total{cache="memory"}': 1,
        'symserver_requests_total{code="200",route="symbolize"}': 3,
        'symserver_requests_total{code="404",route="other"}': 1,
        'symserver_request_duration_seconds_bucket{le="+Inf",route="symbolize"}': 3,
        'http_requests_total{type="executable"}': 1,
        'http_responses_transfer_bytes_sum{code="200",type="executable"}': len(copies.named("a")),
    }
    after = metrics(server)
    assert {name: int(after[name]) - int(before.get(name, 0)) for name in expected} == expected
    assert 0 <= time.time() - int(after["symserver_last_good_scan_timestamp_seconds"]) < 3600
    assert after['groom{statistic="buildids"}'] == after["symserver_store_builds"] == "2"
    text = server.get("/metrics").body.decode()
    kinds = {family.name: family.type for family in text_string_to_metric_families(text)}
    assert kinds["symserver_request_duration_seconds"] == "histogram"
    assert "made" not in text
    assert tools.run("sh", "-c", "grep ready | awk '{print $NF}'", input=text) == "1\n"


def test_the_access_log_has_no_secrets_and_no_forged_lines(server):
    headers = {"Authorization": "Bearer s3cret", "Referer": "/s3cret", "User-Agent": '"}\t\x85{'}
    server.get("/logged%0A%7B%7D?token=s3cret", headers)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"not http\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    server.get("/last")
    product.wait_until(lambda: "/last" in server.log())
    entries = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
    [entry] = [entry for entry in entries if entry["path"] == "/logged%0A%7B%7D"]
    assert (entry["method"], entry["status"], entry["remote"]) == ("GET", 404, "127.0.0.1")
    assert entry["user_agent"].startswith('"}\t')
    assert "s3cret" not in server.log() and "Traceback" not in server.log()


def test_openapi_covers_the_route_table(server, tmp_path):
    async def application():
        async with open_service(Settings(str(tmp_path)), create=True) as service:
            return make_app(service)

    app = asyncio.run(application())
    routed = {
        (route.method.lower(), re.sub(r"(?<!/){", "/{", path.removesuffix("{ignored}")))
        for route in app.router.routes()
        if route.method != "HEAD" and (path := route.resource.canonical)
    }
    answer = server.get("/openapi.json")
    paths, schemas = answer.json()["paths"], answer.json()["components"]["schemas"]
    assert {(method, path) for path in paths for method in paths[path]} == routed
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', answer.body.decode()))
    assert referred == set(schemas)
    assert schemas["Module"]["required"] == ["build_id", "addresses"]
