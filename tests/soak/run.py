"""Four lanes on one store: scans, uploads, gc and downloads. The first three kill as they go."""

import contextlib
import http.client
import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tests.soak import stages
from tests.soak.builds import Factory
from tests.soak.catalogs import SqliteBench, postgres_bench
from tests.soak.ledger import Ledger
from tests.support.product import COMMAND, Server, wait_until

INDEXER, SCAN_WORKER, GC = "the indexer", "a worker of the indexer", "gc"
UPLOADER, SERVER, SERVER_WORKER = "the uploader", "the server", "a worker of the server"
VICTIMS = (INDEXER, UPLOADER, GC, SERVER, SCAN_WORKER, SERVER_WORKER)
_COLLECT = ("gc", "--max-age", "30d")


def soak(directory, kills, seed, on_postgres=False):
    """Returns the kills by victim and stage, and other counts. A broken promise raises."""
    with contextlib.ExitStack() as stack:
        data = directory / "data"
        bench = stack.enter_context(postgres_bench(data)) if on_postgres else SqliteBench(data)
        run = _Soak(directory, bench, kills, seed, stack)
        run.work()
        run.audit()
        return run.kills, run.figures


class _Soak:
    def __init__(self, directory, bench, kills, seed, stack):
        self.kills, self.figures = Counter(), Counter()
        self._due = Counter(VICTIMS[number % len(VICTIMS)] for number in range(kills))
        self._seed, self._stack = seed, stack
        self._bench = bench
        self._factory = Factory(directory / "trees", seed)
        self._ledger = Ledger(self._bench)
        self._log_path = directory / "log"
        self._log = stack.enter_context(self._log_path.open("a"))
        self._is_over = threading.Event()
        self._server_deaths = 0
        # Bound but never listening, it keeps the port ours while the server is dead.
        holder = stack.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._server = Server(None, self._log_path, holder.getsockname()[1])
        # On PostgreSQL, a scan waits for the leases of the killed scan before it to run out.
        self._env = os.environ | {"SYMSERVER_LEASE_TIME": "2s"}
        self._start_server()
        token = self._bench.run("token", "create", "soak", "--scope", "upload").stdout.strip()
        self._env["SYMSERVER_TOKEN"] = token

    def work(self):
        lanes = (self._scan, self._upload, self._collect, self._download)
        with ThreadPoolExecutor(len(lanes)) as threads:
            tasks = [threads.submit(f, random.Random(f"{self._seed} {f.__name__}")) for f in lanes]
            try:
                while not all(task.done() for task in tasks[:-1]):
                    for task in wait(tasks, 0.2, FIRST_EXCEPTION).done:
                        task.result()  # a lane that fails ends the others
            finally:
                self._is_over.set()
        for task in tasks:
            task.result()

    def audit(self):
        bench, ledger = self._bench, self._ledger
        for build in ledger.made:
            self.figures["downloads compared"] += ledger.check(self._server, build)
        self._server.process.terminate()
        assert self._server.process.wait(60) == 0
        bench.run("verify")
        # As if the day had passed for which gc spares a blob without a row.
        blobs = bench.blobs()
        for path in blobs:
            os.utime(path, (2, 2))
        bench.sql("DELETE FROM properties WHERE name = 'catalog_start'")
        bench.sql("INSERT INTO properties VALUES ('catalog_start', '1')")
        bench.gc()
        self.figures["blobs left by kills, and swept"] = len(blobs - bench.blobs())
        tables = ("files", "sources", "offered_sources")
        rows = bench.sql(" UNION ".join(f"SELECT digest FROM {table}" for table in tables))
        assert {path.stem for path in bench.blobs()} == {digest for (digest,) in rows}
        assert not list(bench.data.glob("tmp/*"))
        assert "Traceback" not in self._log_path.read_text(), self._log_path.read_text()
        held = {build_id for (build_id,) in bench.sql("SELECT build_id FROM files")}
        self.figures["builds acknowledged and kept"] = len(ledger.kept)
        self.figures["builds deleted by gc"] = sum(b.id not in held for b in ledger.expired)

    def _start(self, *arguments):
        command = [*COMMAND, *map(str, arguments), *self._bench.flags]
        process = subprocess.Popen(command, stdout=self._log, stderr=self._log, env=self._env)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def _start_server(self):
        server = self._server
        server.process = self._start("serve", "--workers=1", f"--listen=127.0.0.1:{server.port}")

        def is_up():
            assert server.process.poll() is None, server.log()
            with contextlib.suppress(ConnectionError):
                return server.get("/healthz").status == 200

        wait_until(is_up)

    def _next_victim(self, chance, *victims):
        due = [victim for victim in victims if self._due[victim]]
        return chance.choice(due) if due and not self._is_over.is_set() else None

    def _new_tree(self):
        builds = self._factory.tree()
        self._ledger.made += builds
        return builds

    def _scan(self, chance):
        """Goes on for as long as gc needs builds to delete."""
        pending = []
        while not self._is_over.is_set():
            victim = self._next_victim(chance, INDEXER, SCAN_WORKER)
            if not victim and not pending:
                if not self._due[GC]:
                    return
                if self._ledger.can_expire():
                    time.sleep(0.05)
                    continue
            builds = self._new_tree()
            pending += builds
            process = self._start("index", "--workers=1", *_directories(pending))
            is_hit = victim and self._strike_store(chance, victim, process, process, builds)
            if self._has_succeeded(process, may_fail=is_hit):
                self._ledger.acknowledge(pending, chance)
                pending = []

    def _upload(self, chance):
        pending = []
        while not self._is_over.is_set():
            victim = self._next_victim(chance, UPLOADER, SERVER, SERVER_WORKER)
            if not victim and not pending:
                return
            builds = self._new_tree() if victim else []
            pending += builds + self._ledger.take_expired()
            url = self._server.url
            process = self._start("upload", "--sources", "--server", url, *_directories(pending))
            server = self._server.process
            is_hit = victim and self._strike_store(chance, victim, process, server, builds)
            if is_hit and victim == SERVER:
                server.wait()
                self._start_server()
                self._server_deaths += 1
            # The uploader itself tries again after the death of the server or a worker.
            if self._has_succeeded(process, may_fail=is_hit and victim == UPLOADER):
                self._ledger.acknowledge(pending, chance)
                pending = []

    def _collect(self, chance):
        while self._next_victim(chance, GC):
            if not self._ledger.can_expire():
                time.sleep(0.05)
                continue
            self._ledger.age_again()
            builds = self._ledger.expire()
            process = self._start(*_COLLECT)

            def stage(builds=builds, process=process):
                return stages.collecting(self._bench, builds, process.pid)

            is_hit = self._strike(chance, GC, process, process, stages.COLLECTING, stage)
            self._has_succeeded(process, may_fail=is_hit)
            # As if the two minutes had passed for which writers heed a killed gc's notices.
            self._bench.sql("UPDATE removals SET ends_at = ? WHERE ends_at > ?", *[time.time()] * 2)
        self._ledger.age_again()
        self._has_succeeded(self._start(*_COLLECT), may_fail=False)

    def _download(self, chance):
        while not self._is_over.wait(0.2):
            if not self._ledger.made:
                continue
            build = chance.choice(self._ledger.made[-chance.choice([30, 100_000]) :])
            deaths = self._server_deaths
            try:
                # A lookup's worker is killed too if it is writing, which costs that one answer.
                leaf = self._factory.leaf if not self._due[SERVER_WORKER] else None
                count = self._ledger.check(self._server, build, leaf)
                self.figures["downloads compared"] += count
            except (ConnectionError, http.client.IncompleteRead):
                # Only a kill excuses it.
                wait_until(lambda d=deaths: self._server_deaths > d or self._is_over.is_set())
                assert self._server_deaths > deaths, "the server dropped a connection"

    def _has_succeeded(self, process, may_fail):
        status = process.wait(300)
        assert status == 0 or may_fail, f"{process.args}: {status}\n{self._server.log()[-3000:]}"
        return status == 0

    def _strike_store(self, chance, victim, command, parent, builds):
        """`parent` is the process whose workers store the builds for `command`."""

        def stage():
            return stages.storing(self._bench, builds, parent.pid)

        # A stage is aimed at only if this victim passes through it.
        aims = {INDEXER: (0, 1, 2, 4), SCAN_WORKER: (0, 2), SERVER_WORKER: (0, 1, 3)}.get(victim)
        return self._strike(chance, victim, command, parent, stages.STORING, stage, aims)

    def _strike(self, chance, victim, command, parent, names, stage, aims=None):
        """Lets `parent` run for moments at a time, and kills in or after a stage chosen by lot.

        It is stopped while its stage is read, since some last less than a millisecond. No kill
        falls in start-up. False if the command ended first.
        """
        aim = chance.choice(aims or range(len(names)))
        timing = random.Random(chance.random())
        while command.poll() is None and stage() is None:
            time.sleep(0.003 if victim == GC else 0.01)
        while command.poll() is None:
            parent.send_signal(signal.SIGSTOP)
            try:
                now = stage()
                is_time = now is not None and (now > aim or (now == aim and timing.random() < 0.4))
                if is_time and self._kill(victim, command, parent):
                    self.kills[victim, names[now]] += 1
                    self._due[victim] -= 1
                    return True
            finally:
                parent.send_signal(signal.SIGCONT)
            time.sleep(timing.uniform(0, 0.001 if victim == GC else 0.006))
        return False

    def _kill(self, victim, command, parent):
        if victim in (SCAN_WORKER, SERVER_WORKER):
            # Its parent is stopped and cannot reap it, so the id cannot have passed to another.
            workers = stages.writing_workers(self._bench, parent.pid)
            if workers:
                os.kill(workers[0], signal.SIGKILL)
            return bool(workers)
        process = parent if victim == SERVER else command
        process.kill()
        return process.wait() == -signal.SIGKILL


def _directories(builds):
    return [build.program.parent for build in builds]
