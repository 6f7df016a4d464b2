"""Every pair of trust and format: a less trusted file never renames a more trusted one's code."""

import itertools

import pytest

from indexer.ingest.pipeline import receive
from indexer.inputs.options import ScanOptions
from indexer.inputs.spooled import SpooledFile
from indexer.store.catalog.origins import OriginKind
from tests.store.support import Indexer
from tests.support import product, tools

ID = "5a" * 20
FORMATS = ["stripped", "symbols", "debug", "full", "kallsyms"]
KINDS = [OriginKind.SCAN, OriginKind.UPLOAD, OriginKind.UPSTREAM]
CODE = """static __attribute__((noinline)) int hidden(int x) { return x + 1; }
int first(void) { return 0; }
int NAME(int x) { return hidden(x) * 3; }
"""


def library(directory, name):
    """The content in each format, and where the functions are. Only `name` differs between two."""
    tools.write_files(directory, {"a.c": CODE.replace("NAME", name)})
    tools.shell(
        f"gcc -g -fPIC -shared -Wl,--build-id=0x{ID} a.c -o full; strip full -o stripped;"
        " strip -g full -o symbols; objcopy --only-keep-debug full debug;"
        " nm -n --defined-only full > kallsyms",
        directory,
    )
    return {form: (directory / form).read_bytes() for form in FORMATS}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("trust")


@pytest.fixture(scope="module")
def right(home):
    return library(home / "right", "right")


@pytest.fixture(scope="module")
def server(home):
    with product.serving(home / "data", "--workers=1") as server:
        yield server


@pytest.fixture(scope="module")
def store(home, workers, server):
    def store(build_id, form, content, kind):
        path = home / "incoming"
        path.write_bytes(content.replace(bytes.fromhex(ID), bytes.fromhex(build_id)))
        file = SpooledFile(path, kind, f"/{build_id}.{form}")
        Indexer(*workers, home / "data").ask(lambda s: receive(s, workers[1], file, ScanOptions()))

    return store


def answer(server, home, build_id, function):
    first, address = (tools.address_of(home / "right/full", name) for name in ("first", function))
    anchored = {"kind": "runtime", "anchor": {"symbol": "first", "address": first}}
    [result] = server.symbolize(build_id, [address + 1], **anchored)["results"]
    return [(frame["function"], frame.get("line")) for frame in result["frames"]]


def test_no_pair_changes_the_more_trusted_answer(home, server, store, right):
    wrong = library(home / "wrong", "wrong")
    cases = itertools.product(itertools.combinations(KINDS, 2), FORMATS, FORMATS)
    answers, expected = {}, {}
    for number, case in enumerate(cases, 1):
        (higher, lower), ours, theirs = case
        build_id = f"{number:040x}"
        files = [(ours, right[ours], higher), (theirs, wrong[theirs], lower)]
        for file in files[:: 1 if number % 2 else -1]:
            store(build_id, *file)
        answers[case] = answer(server, home, build_id, "right")
        expected[case] = [("right", 3 if ours in ("debug", "full") else None)]
    assert answers == expected


def test_a_less_trusted_file_still_adds(home, server, store, right):
    build_id = "ad" * 20
    store(build_id, "stripped", right["stripped"], OriginKind.SCAN)
    store(build_id, "debug", right["debug"], OriginKind.UPSTREAM)
    assert answer(server, home, build_id, "right") == [("right", 3)]
    assert answer(server, home, build_id, "hidden") == [("hidden", 1)]


def test_a_section_comes_from_the_more_trusted_file(server, store, right):
    build_id = "5e" * 20
    store(build_id, "stripped", right["stripped"], OriginKind.SCAN)
    store(build_id, "full", right["full"].replace(b"GCC: ", b"BAD: "), OriginKind.UPLOAD)
    assert server.get(f"/buildid/{build_id}/section/.comment").body.startswith(b"GCC: ")
