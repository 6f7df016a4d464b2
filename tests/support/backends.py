"""A real PostgreSQL and a real S3 server, on loopback, which can be stopped and started again."""

import contextlib
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from tests.support.product import wait_until
from tests.support.tools import run

NO_MINIO = "no S3 server: put minio on the PATH, or micromamba, which scripts/test fetches it with"


@contextlib.contextmanager
def reserved_port():
    """Bound but not listening: a server can have it, again and again, and nobody else gets it."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


class _Daemon:
    stop_signal = signal.SIGKILL

    def __init__(self, directory, port):
        self.directory, self.port = directory, port
        self._numbers = itertools.count()

    def start(self):
        with (self.directory / "log").open("ab") as log:
            self.process = self._launch(stdout=log, stderr=log, cwd=self.directory)

        def is_ready():
            assert self.process.poll() is None, (self.directory / "log").read_text()
            return self._is_ready()

        wait_until(is_ready)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """It keeps its connections and answers nothing, as behind a broken network."""
        parent = self.process.pid
        os.kill(parent, signal.SIGSTOP)
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        try:
            for child in children:
                os.kill(int(child), signal.SIGSTOP)
            yield
        finally:
            for pid in (*children, parent):
                os.kill(int(pid), signal.SIGCONT)


class Postgres(_Daemon):
    stop_signal = signal.SIGQUIT  # its children end too, as in a crash

    def __init__(self, directory, port):
        super().__init__(directory, port)
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        self._programs = Path(next(filter(None, found), "initdb is missing")).parent
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(directory, self.user)
        command = [self._programs / "initdb", "--no-sync", "--auth=trust", "-U", "sym", "data"]
        options = ["--encoding=UTF8", "--locale=C.UTF-8"]
        subprocess.run(
            [*command, *options], cwd=directory, user=self.user, check=True, capture_output=True
        )

    def url(self, database):
        return f"postgresql://sym:hunter2@127.0.0.1:{self.port}/{database}"

    def new_catalog(self):
        """With the collation of a language, as most databases have."""
        name = f"store{next(self._numbers)}"
        collation = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name} {collation}")
        return self.url(name)

    def sql(self, url, statement):
        return run(self._programs / "psql", "-XAtc", statement, url).splitlines()

    def _launch(self, **options):
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        command += ["-p", str(self.port), "-F"]  # no fsync: only its processes are ever stopped
        return subprocess.Popen(command, user=self.user, **options)

    def _is_ready(self):
        command = [self._programs / "pg_isready", "-qd", self.url("postgres")]
        return subprocess.call(command) == 0


class PgBouncer(_Daemon):
    """In transaction mode. Its two sessions take turns, so a client seldom gets the same twice."""

    def __init__(self, directory, port, postgres):
        super().__init__(directory, port)
        self._postgres = postgres
        if postgres.user:
            shutil.chown(directory, postgres.user)
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=sym\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
        )

    def new_catalog(self):
        return self._postgres.new_catalog().replace(f":{self._postgres.port}/", f":{self.port}/")

    def _launch(self, **options):
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        return subprocess.Popen([program, "pgbouncer.ini"], user=self._postgres.user, **options)

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Minio(_Daemon):
    def __init__(self, directory, port):
        super().__init__(directory, port)
        self.endpoint = f"http://127.0.0.1:{port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "symserver",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "no_proxy": "127.0.0.1",
        }

    def new_blobs(self):
        if not (number := next(self._numbers)):
            self.curl("s3://symbols", "-X", "PUT")
        return f"s3://symbols/port{self.port}/store{number}"

    def curl(self, url, *arguments):
        """An independent client."""
        user = f"{self.env['AWS_ACCESS_KEY_ID']}:{self.env['AWS_SECRET_ACCESS_KEY']}"
        command = ["curl", "-sSf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += ["-u", user, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", *arguments]
        return subprocess.check_output([*command, url.replace("s3:/", self.endpoint)])

    def _launch(self, **options):
        env = {
            "MINIO_ROOT_USER": self.env["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.env["AWS_SECRET_ACCESS_KEY"],
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "HOME": str(self.directory),
        }
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        return subprocess.Popen(command, env=os.environ | env, **options)

    def _is_ready(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError):
            return opener.open(f"{self.endpoint}/minio/health/cluster", timeout=5).close() is None
        return False


@contextlib.contextmanager
def running(kind, *arguments):
    # Not under pytest's directory, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="symserver-") as directory, reserved_port() as port:
        daemon = kind(Path(directory), port, *arguments)
        daemon.start()
        try:
            yield daemon
        finally:
            daemon.stop()
