"""What one call of `symserver symbolize --server` costs a script."""

import json
import sys
from collections.abc import Iterator

from benchmarks import llvm, product
from benchmarks.bench import Bench
from benchmarks.errors import require
from benchmarks.processes import measure
from benchmarks.report import Row, duration
from benchmarks.speed.comparison import Target, compare, typical


def startup(bench: Bench) -> Iterator[Row]:
    libc = bench.binary("libc")
    ours, peer, interpreter = [], [], []
    # An installed package has its bytecode. Here a first run, which is not timed, writes it.
    env = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bench.new_directory())}
    with bench.store_of(libc, prepared=True).serving() as server:
        command = [product.COMMAND, "symbolize", "--server", f"http://127.0.0.1:{server.port}"]
        command += ["--json", "--build-id", libc.build_id]
        measure([*command, "0x0"], env=env)
        for address in libc.addresses(5 * bench.runs, bench.chance("startup")):
            [expected] = server.symbolize(libc.build_id, [address])[1]["results"]
            cost, text = measure([*command, hex(address)], env=env)
            [result] = json.loads(text)["modules"][0]["results"]
            require(result["frames"] == expected["frames"], "the command and the server differ")
            ours.append(cost)
            peer.append(llvm.time_symbolizer(libc, [address]))
            interpreter.append(measure([sys.executable, "-c", "pass"], env=env)[0])
    idle = duration(typical(interpreter).seconds)
    work = f"The command, one address in libc (Python doing nothing takes {idle})"
    yield compare(work, ours, "llvm-symbolizer", peer, Target(1.0, 0.7))
