"""What one call of `symserver symbolize --server` costs a script."""

import json
import sys
from collections.abc import Iterator

from benchmarks import llvm, product
from benchmarks.bench import Bench
from benchmarks.errors import require
from benchmarks.processes import measure
from benchmarks.report import Row, Table, duration
from benchmarks.speed.comparison import typical


def startup(bench: Bench) -> Iterator[Table]:
    libc = bench.binary("libc")
    ours, peer, interpreter = [], [], []
    with bench.store_of(libc, prepared=True).serving() as server:
        command = [product.COMMAND, "symbolize", "--server", f"http://127.0.0.1:{server.port}"]
        for address in libc.addresses(5 * bench.runs, bench.chance("startup")):
            [expected] = server.symbolize(libc.build_id, [address])[1]["results"]
            cost, text = measure([*command, "--json", "--build-id", libc.build_id, hex(address)])
            [result] = json.loads(text)["modules"][0]["results"]
            require(result["frames"] == expected["frames"], "the command and the server differ")
            ours.append(cost)
            peer.append(llvm.time_symbolizer(libc, [address]))
            interpreter.append(measure([sys.executable, "-c", "pass"])[0])
    timed = {
        "symserver symbolize --server": ours,
        "llvm-symbolizer, on the local debug file": peer,
        "Python, doing nothing": interpreter,
    }
    rows: list[Row] = [
        {"Command": name, "Time": duration(typical(costs).seconds)} for name, costs in timed.items()
    ]
    yield Table("Start-up: one address in libc", rows)
