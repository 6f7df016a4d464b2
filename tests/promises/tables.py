"""Has the product derive every kind of table from fixed builds, and takes their digests."""

import hashlib
import re
from collections import defaultdict

from tests.promises import builds
from tests.promises.builds import BUILDS, CODE, KERNEL_ID, in_url
from tests.promises.release_store import RECORDED, Store
from tests.support.tools import write_files

RECORD = RECORDED / "tables.txt"
# A name is a hash of the inputs, the kind, the numbers that tell its tables apart, and the version.
_NAME = re.compile(r"[0-9a-f]+-([a-z]+)[-0-9]*\.v(\d+)")


def derive(directory):
    """The store, with all that its cache can hold."""
    store = Store.empty(directory)
    (store.tree / "bin/broken").unlink()
    more = {f"{KERNEL_ID}.kallsyms": builds.KALLSYMS, "alone.debug": BUILDS["uploaded"].debuginfo}
    store.run("index", "--prepare", write_files(store.tree, more))
    with store.serving() as server:
        anchor = {"symbol": "_stext", "address": CODE}
        kernel = server.symbolize(KERNEL_ID, [CODE + 0x100], kind="runtime", anchor=anchor)
        assert kernel["results"][0]["symbol"]["name"] == "start_kernel"
        for build in (build for name, build in BUILDS.items() if name != "upstream"):
            for route in ("cfi", "gsym", "gsym?demangle=false"):
                answer = server.get(f"/buildid/{in_url(build.id)}/{route}")
                assert answer.status == 200, answer.body
                assert "X-Symserver-Reasons" not in answer.headers
    return store


def digests(store):
    """By format version and kind. A table's name is left out: a new one only misses the cache."""
    found = defaultdict(set)
    for path in filter(lambda path: path.is_file(), (store.data / "cache").rglob("*")):
        name = _NAME.fullmatch(path.name)
        assert name, f"Teach {__name__} the kind and the format version of {path.name}."
        found[name[2], name[1]].add(hashlib.sha256(path.read_bytes()).digest())
    return {key: hashlib.sha256(b"".join(sorted(each))).hexdigest() for key, each in found.items()}


def recorded():
    rows = map(str.split, RECORD.read_text().splitlines())
    return {(version, kind): digest for version, kind, digest in rows}


def record(directory):
    known = digests(derive(directory)) | recorded()
    RECORD.write_text("".join(f"{v} {kind} {known[v, kind]}\n" for v, kind in sorted(known)))
