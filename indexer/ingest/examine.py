"""Works out what the catalog should know about a file, and whether it is worth keeping."""

import contextlib
import re

from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.base.source import ByteSource
from indexer.dwarf.split import wanted_ids
from indexer.dwarf.supplement import read_alt_link, read_debug_sup
from indexer.elf.compression import debug_section
from indexer.elf.file import ET_CORE, ElfFile
from indexer.elf.identity import LONGEST_BUILD_ID, FileFacts, SymbolLevel, read_facts
from indexer.elf.ids import is_slice, read_ids
from indexer.elf.kallsyms import read_kallsyms
from indexer.elf.pclntab import has_go_code
from indexer.store.manifest import dwo_key
from indexer.tables.debug_file import DebugFile


def has_identity(elf: ElfFile) -> bool:
    """False for a core, and for a file that no id can lead to."""
    if elf.type == ET_CORE:
        return False
    elf.check_complete()
    companions = (".debug_info.dwo", ".debug_sup")
    if is_slice(elf):
        raise MalformedError("it is a slice, and must not pass for the whole debug file")
    return bool(read_ids(elf)) or any(debug_section(elf, name) for name in companions)


def examine(elf: ElfFile, limits: Limits) -> FileFacts | None:
    if not has_identity(elf):
        return None
    facts = read_facts(elf)
    file = DebugFile(elf, limits)
    build_id, *aliases = read_ids(elf) or [""]
    aliases += map(dwo_key, file.split.ids())
    needs = []
    if (alt_link := file.named(".gnu_debugaltlink")).size:
        needs.append(_as_key(read_alt_link(alt_link)))
    if (debug_sup := file.named(".debug_sup")).size:
        link = read_debug_sup(debug_sup)
        (aliases if link.is_supplement else needs).append(f"sup:{_as_key(link.checksum)}")
    if not build_id and not aliases:
        return None
    # Damaged DWARF can still be downloaded, and lookups will name the damage.
    with contextlib.suppress(MalformedError):
        needs += map(dwo_key, wanted_ids(file.sections))
    return replace(
        facts,
        build_id=build_id or None,
        aliases=tuple(aliases),
        needs=tuple(needs),
        has_go_code=facts.is_executable and has_go_code(elf),
    )


def _as_key(companion_id: bytes) -> str:
    if len(companion_id) > LONGEST_BUILD_ID:
        raise MalformedError(f"a supplementary file's id is longer than {LONGEST_BUILD_ID} bytes")
    return companion_id.hex()


def kallsyms_id(path: str) -> str | None:
    """The text has no id, so its name has: `ID.kallsyms`, or `ID/kallsyms` as perf keeps it."""
    match = re.search(r"(?:^|[/:])([0-9a-f]{32,40})[./]kallsyms(?:\.\w+)?$", path, re.IGNORECASE)
    return match[1].lower() if match else None


def examine_kallsyms(content: ByteSource, build_id: str) -> FileFacts:
    return FileFacts(
        build_id=build_id,
        machine=0,
        is_executable=False,
        is_debuginfo=False,
        has_dwarf=False,
        symbol_level=int(SymbolLevel.NONE),
        symbol_count=len(read_kallsyms(content).symbols),
        layout_hash="",
        code_hash="",
        is_kallsyms=True,
    )
