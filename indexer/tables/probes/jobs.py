"""What a worker does to test a stored build."""

from collections.abc import Sequence
from typing import NamedTuple

from indexer.elf.file import SHT_SYMTAB
from indexer.elf.identity import FileFormat
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables.build_reader import BuildReader
from indexer.tables.jobs import with_reader
from indexer.tables.probes.biases import search_biases
from indexer.tables.probes.call_sites import CallSites
from indexer.tables.probes.code import Code, code_of
from indexer.tables.probes.model import BiasSearch, BuildFindings, Probe
from indexer.tables.probes.stages import Examination
from indexer.tables.probes.symbols import IndexedSymbols

Reports = Sequence[Sequence[int]]


class FirstLook(NamedTuple):
    found: BuildFindings
    is_final: bool  # if not, `check_thoroughly` may find more


def check_cheaply(
    storage: Storage, manifest: Manifest, probes: Sequence[Probe], reports: Reports
) -> FirstLook:
    """Builds no table and reads no DWARF."""
    if manifest.format != FileFormat.ELF:
        return FirstLook(BuildFindings.unchecked(len(probes), "its symbols were not read"), False)

    def work(reader: BuildReader) -> FirstLook:
        examination = _begin(reader, _code_of(reader), probes, reports)
        needs_dwarf = manifest.dwarf and examination.lacking_calls()
        return FirstLook(examination.result(), not (needs_dwarf or examination.lacking_symbols()))

    return with_reader(storage, manifest, work, is_passing=True).value


def check_thoroughly(
    storage: Storage, manifest: Manifest, probes: Sequence[Probe], reports: Reports
) -> BuildFindings:
    def work(reader: BuildReader) -> BuildFindings:
        code = _code_of(reader)
        examination = _begin(reader, code, probes, reports)
        examination.use_indexed_symbols(lambda: _indexed_symbols(reader))
        if manifest.dwarf:
            examination.use_call_sites(CallSites(reader, code).follows_call)
        return examination.result()

    return with_reader(storage, manifest, work).value


def find_biases(
    storage: Storage, manifest: Manifest, addresses: Sequence[int], is_stepped_back: bool
) -> BiasSearch:
    def work(reader: BuildReader) -> BiasSearch:
        return search_biases(_code_of(reader), addresses, is_stepped_back)

    return with_reader(storage, manifest, work, is_passing=True).value


def _begin(
    reader: BuildReader, code: Code, probes: Sequence[Probe], reports: Reports
) -> Examination:
    examination = Examination(code, probes, reports)
    # Where a more trusted file may overrule these symbols, only the indexed ones take that in.
    if (digest := reader.manifest.symbols) and not reader.manifest.witness:
        examination.use_raw_symbols(lambda: reader.file(digest).elf)
    return examination


def _code_of(reader: BuildReader) -> Code:
    manifest = reader.manifest
    if manifest.format == FileFormat.KALLSYMS:
        return Code(reader.symbols.layout, is_kernel=True)
    return code_of(reader.file(manifest.executable or manifest.primary).elf)


def _indexed_symbols(reader: BuildReader) -> IndexedSymbols:
    is_complete = reader.manifest.format == FileFormat.KALLSYMS
    if digest := reader.manifest.symbols:
        is_complete = reader.file(digest).elf.section_of_type(SHT_SYMTAB) is not None
    return IndexedSymbols(reader.symbols, reader.name_index_data, is_complete)
