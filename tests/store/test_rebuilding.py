"""A damaged derived file of any kind costs no answer, and is replaced."""

import os
import re

from indexer.store.cache.derived import FORMAT_VERSION
from tests.store.support import flip_byte
from tests.support import archives, tools
from tests.support.product import serving

KINDS = {"units", "symbols", "frames", "section", "gsym", "sources", "cfi"}


def outdate(path):
    """The same name in another version, with sound checksums and other content."""
    path.write_bytes(bytes(8) + path.read_bytes()[-8:])
    path.rename(path.with_suffix(f".v{FORMAT_VERSION - 1}"))


HARMS = [
    lambda path: flip_byte(path, path.stat().st_size // 2),
    lambda path: os.truncate(path, path.stat().st_size // 2),
    outdate,
]


def test_every_kind_is_rebuilt(indexer, tmp_path):
    # Its section is large enough for a page index, and too repetitive to get one when indexed.
    sources = tools.SOURCES | {"n.c": f"typedef int {'n' * 600_000}; {'n' * 600_000} n;\n"}
    program = tools.build_program(tmp_path / "build", "gcc -O2 -g -gz", sources)
    build_id, leaf = tools.build_id(program), tools.address_of(program, "leaf")
    source = program.with_name("other.c")  # never linked, so each request reads the build's names
    indexer.scan(program, archives.make_tar(tmp_path / "src.tar", {str(source)[1:]: b"int a;\n"}))
    mapping = {"start": 0, "end": 1 << 20, "offset": 0, "build_id": build_id}
    thread = {"registers": {"rip": leaf, "rsp": 1 << 30}, "stack": "AAAAAAAAAAA="}
    stack = {"architecture": "x86_64", "mappings": [mapping], "threads": [thread]}

    def answers():
        with serving(indexer.data, "--workers=1") as server:
            server.get(f"/buildid/{build_id}/source{source}")
            gsym = server.get(f"/buildid/{build_id}/gsym")
            assert gsym.status == 200
            [result] = server.symbolize(build_id, [leaf])["results"]
            assert [frame["function"] for frame in result["frames"]] == ["twice", "leaf"]
            return gsym.body, result, server.post("/unwind", stack).json()

    def cached():
        return {
            path: path.read_bytes() for path in indexer.data.glob(f"cache/*/*.v{FORMAT_VERSION}")
        }

    expected, sound = answers(), cached()
    assert {re.search(r"-([a-z]+)", path.name)[1] for path in sound} == KINDS
    for harm in HARMS:
        for path in sound:
            harm(path)
        assert answers() == expected
        assert cached() == sound
