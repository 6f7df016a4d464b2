"""The sources of a build's functions and lines. `protocol.py` says what each has to provide."""

from indexer.tables.resolvers.dwarf import DwarfResolver
from indexer.tables.resolvers.elf_symbols import ElfSymbolResolver
from indexer.tables.resolvers.go import GoResolver
from indexer.tables.resolvers.kallsyms import KallsymsResolver
from indexer.tables.resolvers.protocol import Resolver

# Where two resolvers cover an address, the earlier one answers. A new one changes the derived
# tables, so raise FORMAT_VERSION with it, and FACTS_VERSION too if it reads an embedded table.
RESOLVERS: list[type[Resolver]] = [
    ElfSymbolResolver,
    KallsymsResolver,
    DwarfResolver,
    GoResolver,
]
