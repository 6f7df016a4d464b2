"""How little of a build one address costs, before any other lookup in it."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.binaries import Binary, inflated_size
from benchmarks.report import Row, Table, duration, ratio, share, size, verdict

_MOST_UNITS = 3
_LARGEST_SHARE = 0.05
_LARGEST_COMPRESSED_SHARE = 0.1
_LARGEST_STORE = 1.3


def lazy(bench: Bench) -> Iterator[Table]:
    if bench.quick:
        yield _one_address(bench, bench.binary("libc"), _LARGEST_COMPRESSED_SHARE)
        yield _store_size(bench, bench.binary("libc"))
        return
    yield _one_address(bench, bench.binary("vmlinux"), _LARGEST_SHARE)
    ceph = bench.binary("libceph-common")
    yield _one_address(bench, ceph, _LARGEST_COMPRESSED_SHARE, is_emptied=False)
    yield _one_address(bench, ceph, _LARGEST_COMPRESSED_SHARE)
    yield _store_size(bench, ceph)


def _one_address(
    bench: Bench, binary: Binary, largest_share: float, is_emptied: bool = True
) -> Table:
    file_size, store = inflated_size(binary.debug_file), bench.store_of(binary)
    from_indexing = frozenset() if is_emptied else store.derived_files()
    state = "without derived files" if is_emptied else "as indexing left it"
    rows: list[Row] = []
    for address in binary.addresses(2 if bench.quick else 10, bench.chance("lazy")):
        store.drop_derived_files(keep=from_indexing)
        with store.serving() as server:
            cost, module = server.symbolize(binary.build_id, [address])
        stats, frames = module["stats"], module["results"][0]["frames"]
        read = share(stats["bytes_read"], file_size)
        is_lazy = stats["units_decoded"] <= _MOST_UNITS and read.value < largest_share
        rows.append(
            {
                "Address": f"{address:#x}",
                "Function": frames[-1].get("function", "??")[:60] if frames else "no frames",
                "Units decoded": stats["units_decoded"],
                "Of": stats["units_total"],
                "Decompressed": size(stats["bytes_read"]),
                "Share of the file": read,
                "Time": duration(cost.seconds),
                "Target": "" if bench.quick else verdict(is_lazy),
            }
        )
    return Table(
        f"One address in {binary.name} ({size(file_size)} with its sections inflated), {state}",
        rows,
        f"Each is the first request to a new server, on a store {state}. The target:"
        f" at most {_MOST_UNITS} units, and under {largest_share:.0%} of the inflated file.",
    )


def _store_size(bench: Bench, binary: Binary) -> Table:
    store, files = bench.new_store(), [binary.debug_file, *binary.supplements]
    store.index(*files)
    with store.serving() as server:
        server.symbolize(binary.build_id, binary.addresses(1, bench.chance("store size")))
    original = sum(path.stat().st_size for path in files)
    blobs, cache, whole = (
        sum(path.stat().st_size for path in store.directory.glob(pattern) if path.is_file())
        for pattern in ("blobs/*/*", "cache/*/*", "**/*")
    )
    growth = ratio(whole, original)
    row: Row = {
        "Debug file": size(original),
        "blobs/": size(blobs),
        "cache/": size(cache),
        "Whole store": size(whole),
        "Over the file": growth,
        f"At most {_LARGEST_STORE}": "" if bench.quick else verdict(growth.value <= _LARGEST_STORE),
    }
    return Table(f"The store of {binary.name} after one lookup", [row])
