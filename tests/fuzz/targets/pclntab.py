"""Go's table, from finding it to symbols and frames."""

from indexer.base.source import MemorySource
from indexer.base.spans import SpanBuilder
from indexer.dwarf.sections import DebugSections
from indexer.elf.file import ElfFile
from indexer.elf.layout import read_layout
from indexer.elf.pclntab import open_pclntab
from indexer.tables.demangle import Namer
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.frames import FrameTable
from indexer.tables.go_frames import GoFrameBuilder, go_symbols, go_units
from indexer.tables.symbol_builder import build_symbol_table
from indexer.tables.symbol_sources import SymbolList
from indexer.tables.unit_map_builder import build_unit_map
from tests.packages.go_table import cut_out, program_of
from tests.support import tools

_SOURCE = """package main
func inner(n int) { println(n) }
func outer(n int) { inner(n); inner(n + 1) }
//go:noinline
func pick[T any](a T) T { outer(2); return a }
func main() { outer(pick(1)) }
"""


def seeds(directory):
    tools.write_files(directory, {"main.go": _SOURCE})
    env = {"GOCACHE": directory / "cache", "GOPATH": directory / "path", "GOFLAGS": ""}
    tools.run("go", "build", "-ldflags=-s -w", "main.go", cwd=directory, env=env)
    real = ElfFile(MemorySource((directory / "main").read_bytes()))
    functions = list(cut_out(real, b"main."))
    assert any(function.calls for function in functions)
    for version in (16, 18, 20):
        yield program_of(functions, version)
    yield program_of(functions).replace(b".gopclntab", b".elsewhere")


def run(data):
    elf = ElfFile(MemorySource(data))
    table = open_pclntab(elf)
    build_unit_map(DebugSections(elf.big_endian), SpanBuilder().build(), lambda: table)
    found = SymbolList(
        list(go_symbols(table)), go_code=range(table.entry(0), table.entry(table.count))
    )
    build_symbol_table(read_layout(elf, elf), found)
    writer = FrameWriter()
    for unit, _ in enumerate(go_units(table)):
        GoFrameBuilder(writer, table, Namer(), 1024).add_unit(unit)
        writer.end_unit(unit + 1, None)
    FrameTable(writer.finish())
