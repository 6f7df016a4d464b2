"""Stored files with compressed DWARF, as real tools write it, are read in the middle."""

import pytest
from elftools.elf.elffile import ELFFile

from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import ElfFile
from indexer.store.blobs.protocol import open_content
from indexer.store.blobs.seekable import FrameCache
from indexer.store.maintenance.verify import check_blob
from indexer.tables.debug_file import DebugFile, InStore
from tests.promises import formats
from tests.store.support import blob_path, flip_byte
from tests.support import archives, large_dwarf, tools
from tests.support.product import serving

SCRIPT = """
gcc -Wl,--build-id {objects} -o plain
gcc -Wl,--build-id -gz {objects} -o gcc
objcopy --compress-debug-sections=zlib-gnu plain zdebug
objcopy --compress-debug-sections=zstd plain zstd
for method in zlib zstd; do
  ld.lld-19 -shared --build-id -z notext --compress-debug-sections=$method types.o types.o types.o \
    -o lld-$method
done
ld -r --build-id types.o -o module && objcopy --compress-debug-sections module
gcc -g -gsplit-dwarf -c types.c -o split.o && objcopy --compress-debug-sections split.dwo dwo
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compressed")
    tools.shell(SCRIPT.format(objects=large_dwarf.build_objects(directory)), directory)
    return directory


def open_stored(indexer, path):
    """The stored file as a new worker sees it, and a count of what it has decompressed."""
    storage = indexer.ask(_storage_of)
    digest, frames = blob_path(indexer.data, path.read_bytes()).stem, FrameCache(1 << 20)
    blob = open_content(storage.blobs, digest, frames)
    file = DebugFile(ElfFile(blob), Limits(), InStore(digest, blob, storage.derived, frames))
    return file, lambda: frames.bytes_decompressed + file.bytes_inflated


async def _storage_of(store):
    return store.storage


def inflated_by_objcopy(path, name):
    tools.run("objcopy", "--decompress-debug-sections", path, plain := path.with_suffix(".plain"))
    with plain.open("rb") as stream:
        elf = ELFFile(stream)
        if elf["e_type"] == "ET_REL":  # relocating has its own tests
            section = DebugFile(ElfFile(MemorySource(plain.read_bytes())), Limits()).named(name)
            return section.read(0, section.size)
        return elf.get_section_by_name(name).data()


def page_indexes(indexer):
    return list(indexer.data.glob("cache/*/*-section-*"))


@pytest.mark.parametrize("form", ["gcc", "zdebug", "lld-zlib", "dwo", "zstd", "lld-zstd", "module"])
def test_every_form_is_read_in_the_middle(indexer, built, form):
    indexer.scan(path := built / form)
    for name in (".debug_info", ".debug_str"):
        name += ".dwo" if form == "dwo" else ""
        content = inflated_by_objcopy(path, name)
        assert open_stored(indexer, path)[0].named(name).read(0, len(content)) == content
        file, cost = open_stored(indexer, path)
        middle = len(content) // 2
        assert file.named(name).read(middle, 100) == content[middle : middle + 100]
        assert file.bytes_inflated == 0 and cost() < 1_500_000
    # Only the sections that indexing leaves out take room in the cache.

    assert len(page_indexes(indexer)) == {"zstd": 2, "lld-zstd": 2, "module": 1}.get(form, 0)


def ask(server, program):
    module = server.symbolize(tools.build_id(program), [tools.address_of(program, "leaf")])
    assert [frame["function"] for frame in module["results"][0]["frames"]] == ["twice", "leaf"]
    return module["stats"]["bytes_read"] / program.with_name("plain").stat().st_size


def test_a_lookup_reads_a_small_share_and_downloads_are_exact(indexer, built):
    indexer.scan(program := built / "gcc")
    content, route = program.read_bytes(), f"/buildid/{tools.build_id(program)}/debuginfo"
    stored = blob_path(indexer.data, content).read_bytes()
    assert archives.run("zstd", "-dc", stdin=stored) == content
    assert indexer.build(tools.build_id(program)).debuginfo.stored_size == len(stored)
    with serving(indexer.data, "--workers=1") as server:
        assert ask(server, program) < 0.3
        assert server.get(route).body == content
        sent = server.get(route, {"Accept-Encoding": "zstd"}).body
    assert archives.run("zstd", "-dc", stdin=sent) == content
    assert len(sent) < len(content) < len(stored)  # the index is not sent along


def test_a_blob_of_the_first_release_gets_its_index_on_first_use(indexer, built):
    indexer.scan(program := built / "gcc")
    blob_path(indexer.data, program.read_bytes()).write_bytes(formats.blob(program.read_bytes()))
    shares = []
    for _ in range(2):
        with serving(indexer.data, "--workers=1") as server:
            shares.append(ask(server, program))
    assert shares[0] > 0.9 and shares[1] < 0.3
    assert sum(path.stat().st_size for path in page_indexes(indexer)) < program.stat().st_size / 2


@pytest.mark.parametrize("place", ["a window", "the rows", "the trailer"])
def test_a_damaged_index_in_a_blob_is_replaced_and_reported(indexer, built, place):
    indexer.scan(program := built / "gcc")
    blob, path = (
        open_stored(indexer, program)[0].elf.source,
        blob_path(indexer.data, program.read_bytes()),
    )
    offset = {"a window": 100, "the rows": -100, "the trailer": -12}[place] % blob.appendix_size
    flip_byte(path, blob.sendable_size + 8 + offset)
    file, _ = open_stored(indexer, program)
    for name in (".debug_info", ".debug_str"):
        content = inflated_by_objcopy(program, name)
        assert file.named(name).read(0, len(content)) == content
    assert page_indexes(indexer)
    assert "its appendix" in str(check_blob(indexer.ask(_storage_of).blobs, path.stem))
