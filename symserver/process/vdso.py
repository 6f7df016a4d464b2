"""Names addresses in the vDSO, which no package holds.

A core has its own copy. For a profile of the running kernel, this process's copy will do.
"""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.source import MemorySource
from indexer.base.text import to_text
from indexer.elf.dynamic import read_dynamic_symbols
from indexer.elf.file import ElfFile
from indexer.elf.ids import read_ids
from indexer.elf.symbols import Symbol as ElfSymbol
from symserver.wire.response import Symbol


class Vdso(NamedTuple):
    build_id: str
    image: bytes


@functools.cache
def own_vdso() -> Vdso | None:
    try:
        maps = Path("/proc/self/maps").read_bytes()
        if not (match := re.search(rb"^(\w+)-(\w+) .* \[vdso\]$", maps, re.MULTILINE)):
            return None
        start, end = int(match[1], 16), int(match[2], 16)
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            memory.seek(start)
            image = memory.read(end - start)
        ids = read_ids(ElfFile(MemorySource(image)))
    except (OSError, MalformedError):
        return None
    return Vdso(ids[0], image) if ids else None


def vdso_id_of_kernel(kernel_id: str) -> str | None:
    """Finds the build-id of the vDSO for our own word size, if that kernel is the running one."""
    try:
        notes = Path("/sys/kernel/notes").read_bytes()
    except OSError:
        return None
    vdso = own_vdso()
    return vdso.build_id if vdso and b"GNU\0" + bytes.fromhex(kernel_id) in notes else None


def vdso_symbol(image: bytes, offset: int) -> Symbol | None:
    for name, start, size, _, _ in _symbols(image):
        if start <= offset < start + size:
            return Symbol(to_text(name), offset - start, size)
    return None


@functools.lru_cache(1)
def _symbols(image: bytes) -> list[ElfSymbol]:
    # Sorting puts __vdso_clock_gettime before its alias clock_gettime, which libc has as well.
    return sorted(read_dynamic_symbols(ElfFile(MemorySource(image))))
