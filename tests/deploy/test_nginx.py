"""The shipped configuration in a real nginx, before a real server and before one that observes."""

import contextlib
import http.client
import http.server
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.deploy.conftest import DEPLOY
from tests.support.backends import reserved_port
from tests.support.product import serving, symserver, wait_until
from tests.support.tools import address_of, build_id, run, shell

MAIN = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; include site.conf;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
}
"""


@contextlib.contextmanager
def nginx(directory, *backend_ports, has_prefix=False):
    """Yields a connection to it."""
    shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out chain.pem",
        directory,
    )
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with reserved_port() as port:
        servers = " ".join(f"server 127.0.0.1:{each};" for each in backend_ports)
        site = (DEPLOY / "nginx.conf").read_text().replace("server 127.0.0.1:8002;", servers)
        site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
        if has_prefix:
            locations = (DEPLOY / "nginx-prefix.conf").read_text()
            site = site.partition("location / {")[0] + locations + "}"
        (directory / "site.conf").write_text(site.replace("/etc/symserver", str(directory)))
        (directory / "main.conf").write_text(MAIN)
        process = subprocess.Popen([program, "-p", directory, "-e", "stderr", "-c", "main.conf"])
        wait_until(lambda: process.poll() is not None or (directory / "nginx.pid").exists())
    trust = ssl.create_default_context(cafile=directory / "chain.pem")
    try:
        assert process.poll() is None
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=30, context=trust)
        with contextlib.closing(connection):
            yield connection
    finally:
        process.terminate()
        process.wait(60)


def ask(connection, method, path, body=None, headers=None):
    connection.request(method, path, body, headers or {})
    response = connection.getresponse()
    return response.status, response.read()


@pytest.fixture
def observed(tmp_path):
    """A connection through nginx, and an event that marks the middle of a streamed exchange."""
    halfway = threading.Event()

    class Observer(http.server.BaseHTTPRequestHandler):
        def start(self):
            self.send_response(200)
            self.end_headers()

        def do_GET(self):
            self.start()
            self.wfile.write(self.path.encode())

        def do_PUT(self):
            self.rfile.read(4)
            halfway.set()
            rest = self.rfile.read(int(self.headers["Content-Length"]) - 4)
            self.start()
            self.wfile.write(b"%d" % len(rest))

        def do_POST(self):
            self.start()
            self.wfile.write(b"first\n")
            halfway.wait(60)

    with http.server.HTTPServer(("127.0.0.1", 0), Observer) as backend:
        threading.Thread(target=backend.serve_forever, args=[0.01]).start()
        try:
            with nginx(tmp_path, backend.server_port) as connection:
                yield connection, halfway
        finally:
            halfway.set()
            backend.shutdown()


def test_source_paths_arrive_untouched(observed):
    connection, _ = observed
    for name in ("/a/../b//c%2B%2B/./x%25y~.c", "%2Fa%2F..%2Fb+%20.c", "/./build/../../x.c"):
        path = f"/buildid/abcd/source{name}"
        assert ask(connection, "GET", path) == (200, path.encode())


def test_an_upload_arrives_before_it_is_complete(observed):
    connection, halfway = observed
    rest = bytes(4 << 20)  # more than nginx allows by default

    def body():
        yield b"head"
        assert halfway.wait(30)
        yield rest

    answer = ask(connection, "PUT", "/upload/x", body(), {"Content-Length": 4 + len(rest)})
    assert answer == (200, b"%d" % len(rest))


def test_a_line_arrives_before_the_answer_is_complete(observed):
    connection, _ = observed
    connection.request("POST", "/symbolize")
    assert connection.getresponse().readline() == b"first\n"


def test_ci_uploads_and_clients_read_through_it(program, tmp_path):
    data, identity = tmp_path / "data", build_id(program)
    token = symserver("token", "create", "ci", "--scope", "upload", "--data", data).stdout.strip()
    with serving(data, "--workers", 1) as server, nginx(tmp_path, server.port) as connection:
        environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "SSL_CERT_FILE": tmp_path / "chain.pem",
            "SYMSERVER_SERVER": f"https://127.0.0.1:{connection.port}",
            "SYMSERVER_TOKEN": token,
        }
        run(DEPLOY / "ci-upload.sh", program.parent, env=environment)

        build = f"/buildid/{identity}"
        assert ask(connection, "GET", f"{build}/debuginfo") == (200, program.read_bytes())
        source = ask(connection, "GET", f"{build}/source{program.parent}/x/..//./%61.c")
        assert source == (200, program.with_name("a.c").read_bytes())
        modules = [{"build_id": identity, "addresses": [address_of(program, "leaf")]}]
        request = json.dumps({"modules": modules})
        _, lines = ask(
            connection, "POST", "/symbolize", request, {"Accept": "application/x-ndjson"}
        )
        result, _, done = map(json.loads, lines.splitlines())
        assert [frame["function"] for frame in result["frames"]] == ["twice", "leaf"]
        assert done["type"] == "done"
