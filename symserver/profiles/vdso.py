"""Reads this process's own vDSO. No package holds it, but it fits any profile of this kernel."""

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


class Vdso(NamedTuple):
    build_id: str
    image: bytes

    def function_at(self, offset: int) -> str | None:
        return next((name for name, span in _functions(self.image) if offset in span), None)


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


@functools.cache
def _functions(image: bytes) -> list[tuple[str, range]]:
    # Sorting puts __vdso_clock_gettime before its alias clock_gettime, which libc has as well.
    symbols = sorted(read_dynamic_symbols(ElfFile(MemorySource(image))))
    return [(to_text(name), range(start, start + size)) for name, start, size, _, _ in symbols]
