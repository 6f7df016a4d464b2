"""This process's vDSO. No package holds one, but a recording from the same kernel has the same."""

import functools
import io
import re
from pathlib import Path
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.source import MemorySource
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
    """Known only for the kernel that is running, and for processes of this one's word size."""
    try:
        notes = Path("/sys/kernel/notes").read_bytes()
    except OSError:
        return None
    vdso = own_vdso()
    return vdso.build_id if vdso and b"GNU\0" + bytes.fromhex(kernel_id) in notes else None


@functools.cache
def _functions(image: bytes) -> list[tuple[str, range]]:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    table = ELFFile(io.BytesIO(image)).get_section_by_name(".dynsym")
    symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
    spans = [(s.name, range(s["st_value"], s["st_value"] + s["st_size"])) for s in symbols]
    # __vdso_clock_gettime before its alias clock_gettime, which is also libc's name.
    return sorted(spans, key=lambda span: span[0])
