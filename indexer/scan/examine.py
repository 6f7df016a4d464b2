"""Works out what the catalog should know about an ELF file, and whether it is worth keeping."""

import contextlib

from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.dwarf.split import wanted_ids
from indexer.dwarf.supplement import read_alt_link, read_debug_sup
from indexer.elf.compression import debug_section
from indexer.elf.file import ET_CORE, ElfFile
from indexer.elf.identity import FileFacts, read_build_id, read_facts
from indexer.store.manifest import dwo_key
from indexer.tables.debug_file import DebugFile


def has_identity(elf: ElfFile) -> bool:
    """False for a core, and for a file that no id can lead to."""
    if elf.type == ET_CORE:
        return False
    elf.check_complete()
    companions = (".debug_info.dwo", ".debug_sup")
    return read_build_id(elf) is not None or any(debug_section(elf, name) for name in companions)


def examine(elf: ElfFile, limits: Limits) -> FileFacts | None:
    if not has_identity(elf):
        return None
    facts = read_facts(elf)
    file = DebugFile(elf, limits)
    aliases = [*facts.aliases, *map(dwo_key, file.split.ids())]
    needs = []
    if (alt_link := file.named(".gnu_debugaltlink")).size:
        needs.append(read_alt_link(alt_link).hex())
    if (debug_sup := file.named(".debug_sup")).size:
        link = read_debug_sup(debug_sup)
        (aliases if link.is_supplement else needs).append(f"sup:{link.checksum.hex()}")
    if facts.build_id is None and not aliases:
        return None
    # Damaged DWARF can still be downloaded, and lookups will name the damage.
    with contextlib.suppress(MalformedError):
        needs += map(dwo_key, wanted_ids(file.sections))
    return replace(facts, aliases=tuple(aliases), needs=tuple(needs))
