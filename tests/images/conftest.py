import asyncio
from types import SimpleNamespace

import pytest

from indexer.base.limits import Limits
from indexer.base.workers.pool import WorkerPool
from indexer.ingest.scanner import scan
from indexer.inputs.options import ScanOptions
from indexer.store.catalog.file_names import images_having
from indexer.store.store import open_store
from tests.images.support import add_index, copy, running_registry
from tests.support import tools

PROGRAMS = ("base", "old", "new", "tool", "arm", "attested")


@pytest.fixture(autouse=True)
def no_logins(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("REGISTRY_AUTH_FILE", raising=False)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A layout. v1 has /lib/base, /bin/app and /opt/tool. v2 replaces /bin/app and deletes /opt."""
    root = tmp_path_factory.mktemp("shop")
    tools.shell(
        f"""for name in {" ".join(PROGRAMS)}; do
            echo "int $name(void) {{ return 1; }}" > $name.c
            gcc -g -shared -nostdlib -Wl,--build-id $name.c -o $name
        done
        mkdir -p one/bin one/opt one/src two/bin two/src
        cp old one/bin/app; cp tool one/opt; cp old.c one/src; cp new two/bin/app
        insert() {{ umoci insert --rootless --image "shop:$1" "${{@:2}}"; }}
        umoci init --layout shop
        for tag in v1 arm attested; do umoci new --image shop:$tag; done
        insert v1 base /lib/base; insert v1 one /
        insert v1 --tag v2 two/bin /bin; insert v2 --whiteout /opt
        insert arm arm /bin/app; insert attested attested /attested""",
        root,
    )
    platforms = {"linux/amd64": "v1", "linux/arm64": "arm", "unknown/unknown": "attested"}
    add_index(root / "shop", "multi", platforms)
    ids = {name: tools.build_id(root / name) for name in PROGRAMS}
    return SimpleNamespace(root=root, layout=root / "shop", ids=ids)


@pytest.fixture(scope="session")
def registry(shop):
    with running_registry(shop.root / "storage") as registry:
        for tag in ("v1", "v2", "multi"):
            copy(f"oci:{shop.layout}:{tag}", f"docker://{registry.host}/shop/app:{tag}", "--all")
        yield registry


@pytest.fixture(scope="session")
def workers():
    """Starting workers costs more than any scan here, so all tests share a loop and a pool."""
    with asyncio.Runner() as runner:
        pool = runner.run(_new_pool())
        yield SimpleNamespace(run=runner.run, pool=pool)
        runner.run(pool.close())


async def _new_pool():
    return WorkerPool(2, Limits().max_worker_memory)


@pytest.fixture
def store(tmp_path, shop, workers):
    """`scan` gives a summary, and `images` the images that have each stored program."""

    def using(work):
        async def run():
            data = tmp_path / "data"
            async with open_store(data, cache_size=1 << 30, limits=Limits(), create=True) as opened:
                return await work(opened)

        return workers.run(run())

    async def images(opened):
        stored = await opened.catalog.files_for(shop.ids.values())
        found = await images_having(opened.catalog.database, stored)
        return {name: set(found.get(key, ())) for name, key in shop.ids.items() if key in stored}

    return SimpleNamespace(
        using=using,
        images=lambda: using(images),
        scan=lambda *paths, **options: using(
            lambda opened: scan(opened, workers.pool, list(map(str, paths)), ScanOptions(**options))
        ),
    )
