"""The facts that the catalog keeps about a file, and those that an earlier version left."""

import re

import msgspec
import pytest

from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.identity import FACTS_VERSION, FileFacts, FileFormat
from indexer.ingest.examine import examine, examine_again, recognise
from tests.support import tools

KERNEL_ID = "ab" * 20
KALLSYMS = b"ffffffff81000000 T _text\nffffffff81000040 T start_kernel\n"
# As the first release wrote it.
OLD_KALLSYMS_ROW = (
    f'{{"build_id":"{KERNEL_ID}","machine":0,"is_executable":false,"is_debuginfo":false,'
    '"has_dwarf":false,"symbol_level":0,"symbol_count":2,"layout_hash":"","code_hash":"",'
    '"aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":true}'
)


def facts_of(name, content):
    return examine(MemorySource(content), recognise(name, content[:512]), Limits())


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    directory = tmp_path_factory.mktemp("facts")
    (directory / "a.c").write_text("int f(void) { return 1; }\n")
    tools.shell(
        """gcc -g -shared -fPIC a.c -Wl,--build-id,--no-as-needed,-soname,liba.so.1 -lm -o liba.so
        llvm-objcopy-19 --strip-sections liba.so bare.so
        objcopy --only-keep-debug liba.so liba.debug""",
        directory,
    )
    return directory / "liba.so"


@pytest.mark.parametrize("name", ["liba.so", "bare.so"])
def test_library_names_are_those_that_readelf_shows(library, name):
    needed = re.findall(r"Shared library: \[(.*)\]", tools.run("readelf", "-d", library))
    facts = facts_of(name, library.with_name(name).read_bytes())
    assert "libm.so.6" in needed
    assert (facts.soname, list(facts.needed_libraries)) == ("liba.so.1", needed)


def test_a_debug_file_names_no_libraries(library):
    facts = facts_of("liba.debug", library.with_name("liba.debug").read_bytes())
    assert (facts.has_dwarf, facts.soname, facts.needed_libraries) == (True, None, ())


def test_a_kallsyms_row_of_the_first_release():
    old = msgspec.json.decode(OLD_KALLSYMS_ROW, type=FileFacts)
    assert (old.format, old.version, old.machine) == (FileFormat.KALLSYMS, 1, None)
    new = examine_again(MemorySource(KALLSYMS), old, Limits())
    assert new == facts_of(f"{KERNEL_ID}.kallsyms", KALLSYMS)
    assert (new.build_id, new.version, new.symbol_count) == (KERNEL_ID, FACTS_VERSION, 2)


def test_a_stored_file_that_would_now_be_rejected_keeps_its_facts():
    old = FileFacts("abcd", has_dwarf=True)
    new = examine_again(MemorySource(b"\x7fELF"), old, Limits())
    assert new == FileFacts("abcd", version=FACTS_VERSION, has_dwarf=True)


def test_a_go_row_of_the_first_release():
    row = '{"build_id":"ab","machine":62,"has_go_code":true,"is_kallsyms":false}'
    facts = msgspec.json.decode(row, type=FileFacts)
    assert (facts.format, facts.machine, facts.embedded_tables) == (FileFormat.ELF, 62, ("go",))
