"""How little of a build one address costs, with nothing derived from it yet."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Row, Table, duration, share, size, verdict

_MOST_UNITS = 3
_LARGEST_SHARE = 0.05


def lazy(bench: Bench) -> Iterator[Table]:
    binary = bench.binary("libc" if bench.quick else "vmlinux")
    file_size = binary.debug_file.stat().st_size
    rows: list[Row] = []
    for address in binary.addresses(2 if bench.quick else 10, bench.chance("lazy")):
        store = bench.store_of(binary)
        store.drop_derived_files()
        with store.serving() as server:
            cost, module = server.symbolize(binary.build_id, [address])
        stats, frames = module["stats"], module["results"][0]["frames"]
        read = share(stats["bytes_read"], file_size)
        is_lazy = stats["units_decoded"] <= _MOST_UNITS and read.value < _LARGEST_SHARE
        rows.append(
            {
                "Address": f"{address:#x}",
                "Function": frames[-1].get("function", "??") if frames else "no frames",
                "Units decoded": stats["units_decoded"],
                "Of": stats["units_total"],
                "Decompressed": size(stats["bytes_read"]),
                "Share of the file": read,
                "Time": duration(cost.seconds),
                "Target": "" if bench.quick else verdict(is_lazy),
            }
        )
    yield Table(
        f"One address in {binary.name} ({size(file_size)})",
        rows,
        "Each is the first request to a new server, on a store without derived files. The target,"
        f" for vmlinux: at most {_MOST_UNITS} units, and under {_LARGEST_SHARE:.0%} of the file.",
    )
