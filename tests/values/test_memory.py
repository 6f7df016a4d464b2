"""What stands in for memory that a core has left out, and what must not."""

import contextlib

import pytest

from indexer.base.source import EMPTY
from indexer.elf.dumps.core_memory import CoreMemory
from symserver.settings import Settings
from symserver.symbolize.local import LocalSymbolizer
from symserver.values.memory import ProcessMemory
from tests.support.product import index
from tests.support.tools import address_of, build_id, build_program

BIAS = 0x7F0000000000
SOURCE = """
const char fixed[3000] = {[0] = 'a', [2999] = 'z'};
char changing[8] = "initial";
const char *const relocated = fixed;
int main(void) { return 0; }
"""
TEXT_RELOCATION = '__asm__(".section .rodata; .balign 8; .quad changing; .text");'


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    directory = tmp_path_factory.mktemp("blocks")
    programs = [
        build_program(directory / name, "gcc -pie -fPIE -Wl,-z,notext", {"a.c": source})
        for name, source in (("plain", SOURCE), ("patched", SOURCE + TEXT_RELOCATION))
    ]
    index(directory / "data", *programs)
    with contextlib.closing(LocalSymbolizer(Settings(str(directory / "data")))) as provider:
        yield provider, *programs


def fetched(provider, program, name, size):
    """The bytes of an object, and the symbol at its end, in a process whose core is empty."""
    build, address = build_id(program), BIAS + address_of(program, name)
    memory = ProcessMemory(CoreMemory(EMPTY, []), lambda at: (build, at - BIAS), provider)
    while True:
        misses = memory.misses
        found = memory.read(address, size), memory.symbol_at(address + size - 1)
        if misses == memory.misses:
            return found
        memory.fetch()


def test_a_constant_is_read_across_blocks_and_named_to_its_end(stored):
    data, symbol = fetched(stored[0], stored[1], "fixed", 3000)
    assert data == b"a" + bytes(2998) + b"z"
    assert (symbol.name, symbol.offset) == ("fixed", 2999)


@pytest.mark.parametrize("name", ["changing", "relocated"])
def test_what_the_process_may_have_written_is_not_taken_from_the_file(stored, name):
    data, symbol = fetched(stored[0], stored[1], name, 8)
    assert (data, symbol.name) == (b"", name)


def test_a_file_with_text_relocations_gives_no_constants(stored):
    assert fetched(stored[0], stored[2], "fixed", 8)[0] == b""
