"""What a worker does to test a stored build."""

from collections.abc import Sequence

from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables.build_reader import BuildReader
from indexer.tables.jobs import with_reader
from indexer.tables.probes.biases import search_biases
from indexer.tables.probes.checks import Checker
from indexer.tables.probes.code import Code
from indexer.tables.probes.model import BiasSearch, BuildFindings, Probe
from indexer.tables.probes.symbols import SymbolSearch


def check_build(storage: Storage, manifest: Manifest, probes: Sequence[Probe]) -> BuildFindings:
    def work(reader: BuildReader) -> BuildFindings:
        best = reader.file(manifest.symbols or manifest.primary).elf
        return Checker(_code_of(reader), SymbolSearch(best, lambda: reader.symbols)).check(probes)

    return with_reader(storage, manifest, work, is_passing=True).value


def find_biases(
    storage: Storage, manifest: Manifest, addresses: Sequence[int], is_stepped_back: bool
) -> BiasSearch:
    def work(reader: BuildReader) -> BiasSearch:
        return search_biases(_code_of(reader), addresses, is_stepped_back)

    return with_reader(storage, manifest, work, is_passing=True).value


def _code_of(reader: BuildReader) -> Code:
    digest = reader.manifest.executable
    executable = reader.file(digest).elf if digest else None
    return Code(executable or reader.primary.elf, executable)
