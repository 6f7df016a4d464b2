"""A file that someone waits for is committed before the rest of its package."""

from indexer.base.release import infer_release
from indexer.base.workers.pool import WorkerPool
from indexer.ingest.awaited import AwaitedFiles
from indexer.ingest.pipeline import receive
from indexer.inputs.options import ScanOptions
from indexer.inputs.spooled import SpooledFile
from indexer.store.catalog.origins import OriginKind
from tests.cluster.support import Place
from tests.repositories.test_fetch import debug_path
from tests.support import tools
from tests.support.repositories_apt import make_package


def test_the_awaited_file_comes_first_and_a_broken_one_costs_only_itself(tmp_path):
    program = tools.build_program(tmp_path)
    content, own_id = program.read_bytes(), bytes.fromhex(tools.build_id(program))
    ids = [digit * 40 for digit in "123"]
    files = {debug_path(each): content.replace(own_id, bytes.fromhex(each)) for each in ids}
    package = make_package(tmp_path, "a-dbg", "1", files | {debug_path("0" * 40): content[:999]})
    release = infer_release(package.name)
    file = SpooledFile(package, OriginKind.REPOSITORY, "a.deb", release=release, is_verified=True)

    async def store_package(store):
        commits, record = [], store.catalog.record
        store.catalog.record = lambda files, *rest: commits.append(files) or record(files, *rest)
        pool, awaited = WorkerPool(1, 1 << 30), AwaitedFiles()
        try:
            with awaited.arrival_of(ids[2], lambda facts: facts.has_dwarf) as arrival:
                result = await receive(store, pool, file, ScanOptions(), awaited)
        finally:
            await pool.close()
        assert arrival.done() and debug_path("0" * 40) in result.visit.error
        assert store.storage.blobs.has_all(each.digest for each in result.files)
        return [sorted(each.facts.build_id for each in commit) for commit in commits]

    assert Place(tmp_path / "data").ask(store_package) == [ids[2:], ids]
