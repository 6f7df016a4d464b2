"""A new source of functions and lines needs only its own class and a place in the list."""

import pytest

from indexer.base.limits import Limits
from indexer.base.source import MemorySource
from indexer.elf.file import ElfFile
from indexer.ingest.examine import examine_elf
from indexer.tables import keys
from indexer.tables.frames import FrameCursor, FrameTable
from indexer.tables.resolvers import RESOLVERS
from indexer.tables.resolvers.protocol import Resolver
from tests.support import tools
from tests.symbolize.in_memory import Reader, manifest_with

SOURCE = """
const char table[] __attribute__((section(".toy"))) = "present";
int main(void) { return 0; }
"""


class ToyResolver(Resolver):
    """Its second unit claims all of .text, and so also what DWARF has claimed."""

    embedded_table = "toy"

    @staticmethod
    def is_embedded_in(elf):
        return elf.section(".toy") is not None

    def units(self, claims):
        text = self.reader.primary.elf.section(".text")
        claims.add(2, [(text.address, text.address + text.size, 1)])

    def unit_count(self):
        return 2

    def decoder(self, writer):
        def decode(unit, ranges):
            scope = writer.add_scope(writer.add_function(f"toy {unit}", "", 0), 0, 0, 0, 0)
            writer.add_row(ranges[0][0], scope, 0, 0, 0)

        return decode


@pytest.fixture
def toy_is_listed():
    RESOLVERS.append(ToyResolver)
    yield
    RESOLVERS.remove(ToyResolver)


def test_a_later_resolver_answers_where_dwarf_does_not(tmp_path, toy_is_listed):
    tools.shell("gcc -g a.c -Wl,--build-id -o prog", tools.write_files(tmp_path, {"a.c": SOURCE}))
    listed = map(str.split, tools.run("nm", "--defined-only", tmp_path / "prog").splitlines())
    addresses = {name: int(address, 16) for address, _, name in listed}
    content = MemorySource((tmp_path / "prog").read_bytes())
    facts = examine_elf(ElfFile(content), Limits())
    reader = Reader(content, manifest_with(facts.embedded_tables))
    table = FrameTable(reader.decode(reader.unit_map.ranges))

    def function_at(address):
        frame, rows = FrameCursor(), table.units[reader.unit_map.spans.find(address)]
        frame.at_row(table, table.addresses.rank(address, rows.first, rows.end) - 1)
        return table.strings.text(frame.function)

    assert [function_at(addresses[name]) for name in ("main", "_start")] == ["main", "toy 1"]


@pytest.mark.parametrize("key", [keys.symbols, keys.unit_map])
def test_tables_from_before_a_refresh_found_the_new_table_are_not_used(key):
    assert key(manifest_with(("go",))) != key(manifest_with(("go", "toy")))
