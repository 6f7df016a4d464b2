"""Records what this checkout promises: python -m tests.promises.record WHAT

  store       at a release: a dump of its catalog on each database (needs minio on the PATH)
  interface   at a release: adds what is new to the list of its interface
  tables      after raising FORMAT_VERSION, or adding a kind of table: their digests

Nothing that is already recorded is replaced.
"""

import argparse
import tempfile
from pathlib import Path

import tests.conftest  # noqa: F401 - It keeps the user's servers and settings out of reach.
from tests.promises import interface, record_store, tables
from tests.promises.release_store import Store, dump_path
from tests.support.backends import Minio, Postgres, running
from tests.support.product import symserver


def _record_store(directory):
    release = symserver("--version").stdout.split()[-1]
    if dump_path(False, release).exists():
        raise SystemExit(f"The store of release {release} is already recorded.")
    with running(Postgres) as postgres, running(Minio) as minio:
        for name, backends in (("shared", (postgres, minio)), ("embedded", ())):
            store = Store.empty(directory / name, *backends)
            record_store.fill(store)
            dump_path(bool(backends), release).write_text(record_store.dump(store))


def main():
    recorders = {"store": _record_store, "interface": interface.record, "tables": tables.record}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=recorders)
    with tempfile.TemporaryDirectory() as directory:
        recorders[parser.parse_args().what](Path(directory))


if __name__ == "__main__":
    main()
