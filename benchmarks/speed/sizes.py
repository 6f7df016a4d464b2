"""Bytes on the wire and on disk."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.report import Row, Table, ratio, size
from benchmarks.speed.downloads import download
from benchmarks.speed.indexing import package_pool, pool_store


def _bytes_under(directory: Path) -> int:
    files = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return sum(path.stat().st_size for path in files)


def _row(what: str, ours: int, against: str, other: int) -> Row:
    return {
        "What": what,
        "Ours": size(ours),
        "Against": against,
        "Its size": size(other),
        "Ratio": ratio(ours, other),
    }


def sizes(bench: Bench) -> Iterator[Table]:
    pool, store = package_pool(bench), pool_store(bench)
    store.index(pool)
    stored = _bytes_under(store.directory)
    unpacked = sum(_bytes_under(bench.packages.tree(name)) for name in bench.package_names)
    binary = bench.large_binaries()[-1]
    with store.serving() as server:
        _, reply = download(server, binary.debug_file)
    whole = binary.debug_file.stat().st_size
    rows = [
        _row(f"{binary.name} on the wire", len(reply.body), "the file, uncompressed", whole),
        _row("The store, with its catalog", stored, "the packages", _bytes_under(pool)),
        _row("The same", stored, "the unpacked packages", unpacked),
        _row("The same", stored, "the ELF files that it holds", store.status()["size"]),
    ]
    yield Table("Sizes", rows)
