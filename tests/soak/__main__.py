"""Runs scans, uploads, gc and downloads on one store at once, and kills each in mid-work.
Fails if an acknowledged build is lost, a wrong byte is served, or anything is left behind."""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from tests.soak.run import soak

parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
parser.add_argument("--kills", type=int, default=200, metavar="N", help="default: 200")
parser.add_argument(
    "--seed", type=int, default=0, metavar="S", help="of the builds and the points aimed at"
)
parser.add_argument(
    "--postgres", action="store_true", help="keep the catalog in a PostgreSQL that the run starts"
)
arguments = parser.parse_args()

# The user's settings must not lead the commands to another store or server.
for name in [name for name in os.environ if name.startswith(("SYMSERVER_", "DEBUGINFOD_"))]:
    del os.environ[name]
directory = Path(tempfile.mkdtemp(prefix="symserver-soak-")).resolve()
print(f"Working in {directory}, which is kept if the run fails.", flush=True)
started = time.monotonic()
kills, figures = soak(directory, arguments.kills, arguments.seed, arguments.postgres)
for (victim, stage), count in sorted(kills.items()):
    print(f"{count:6}  kills of {victim}: {stage}")
for name, count in sorted(figures.items()):
    print(f"{count:6}  {name}")
print(f"Passed: {kills.total()} kills in {time.monotonic() - started:.0f} s.")
shutil.rmtree(directory)
