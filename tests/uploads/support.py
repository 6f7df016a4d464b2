import asyncio
import contextlib
import json

from indexer.base.limits import Limits
from indexer.store.catalog.tokens import Scope, Tokens
from indexer.store.store import open_store
from tests.support import product, tools


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@contextlib.contextmanager
def guarded_server(data, *arguments, **settings):
    """A server with its `data`, and in `tokens` one token for each scope."""

    async def make_tokens():
        async with open_store(data, cache_size=1 << 30, limits=Limits(), create=True) as store:
            tokens = Tokens(store.catalog.database)
            return {scope.value: await tokens.create(scope.value, [scope]) for scope in Scope}

    tokens = asyncio.run(make_tokens())
    env = {f"SYMSERVER_{name.upper()}": value for name, value in settings.items()}
    with product.serving(data, "--workers=1", *arguments, env=env) as server:
        server.data, server.tokens = data, tokens
        yield server
        assert not any(token in server.log() for token in tokens.values())


def put(server, name, body, headers=None):
    headers = bearer(server.tokens["upload"]) | (headers or {})
    return server.request("PUT", f"/upload/{name}", body, headers)


def upload(server, *arguments, env=None, url=None, **options):
    """The command's summary."""
    env = {"SYMSERVER_TOKEN": server.tokens["upload"]} | (env or {})
    command = ("upload", "--server", url or server.url, "--json", *arguments)
    return json.loads(product.symserver(*command, env=env, **options).stdout)


def unique_program(directory, compiler="gcc -O2 -g"):
    """One that no other test builds, since its directory is in its code."""
    sources = tools.SOURCES | {"m.c": tools.SOURCES["m.c"] + f'char place[] = "{directory}";\n'}
    return tools.build_program(directory, compiler, sources)
