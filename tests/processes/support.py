"""A server of several processes, and clients that keep their connections."""

import contextlib
import http.client
import json
import re
import shutil
import ssl
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.support import product


class Warm(NamedTuple):
    """A store with two prepared builds."""

    data: Path
    token: str
    build_id: str
    main: int  # the address of that function
    large_id: str
    large: bytes

    def copied_to(self, directory):
        return self._replace(data=shutil.copytree(self.data, directory / "data"))

    def stack(self, build_id=None, size=1):
        module = {"build_id": build_id or self.build_id, "addresses": [self.main] * size}
        return json.dumps({"modules": [module]}).encode()


class Client:
    def __init__(self, server, authority=None):
        if authority:
            context = ssl.create_default_context(cafile=authority)
            self.http = http.client.HTTPSConnection("127.0.0.1", server.port, context=context)
        else:
            self.http = http.client.HTTPConnection("127.0.0.1", server.port)
        self.http.timeout = 60

    def ask(self, method, path, body=None, headers=None):
        self.http.request(method, path, body, headers or {})
        response = self.http.getresponse()
        return product.Answer(response.status, response.headers, response.read())

    def symbolize(self, body):
        answer = self.ask("POST", "/symbolize", body)
        assert answer.status == 200, answer.body
        return answer.json()["modules"][0]

    def metrics(self):
        lines = self.ask("GET", "/metrics").body.decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return Counter({name.removeprefix("symserver_"): float(value) for name, value in pairs})

    def close(self):
        self.http.close()


def answers_of(number):
    return f'process_answers_total{{process="{number}"}}'


def extra_pids(server):
    """Of every extra process that has ever started, in that order."""
    return list(map(int, re.findall(r"answers too, with process id (\d+)", server.log())))


def first_function(module):
    return module["results"][0]["frames"][-1]["function"]


@contextlib.contextmanager
def serving(data, *arguments, processes=2, env=None, **settings):
    """Gives the server, a client that the main process has, and a function that returns a new
    client which the first extra process has."""
    settings |= {"processes": processes, "workers": 1}
    env = {f"SYMSERVER_{name.upper()}": value for name, value in settings.items()} | (env or {})
    authority = (chain := settings.get("tls_certificate")) and chain.with_name("ca.pem")
    with product.serving(data, *arguments, env=env) as server, contextlib.ExitStack() as stack:
        product.wait_until(lambda: len(extra_pids(server)) >= processes - 1)

        def connect():
            return stack.enter_context(contextlib.closing(Client(server, authority)))

        watcher = connect()
        watcher.metrics()  # only the main process answers this, so it has the connection now

        def client_of_extra():
            """A request with a bad body is answered wherever it arrives."""
            before, client = watcher.metrics(), connect()
            assert client.ask("POST", "/symbolize", b"{").status == 400
            return (watcher.metrics() - before)[answers_of(1)] and client

        yield server, watcher, lambda: product.wait_until(client_of_extra)
