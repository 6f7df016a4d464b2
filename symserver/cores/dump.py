"""What is read from the dump of a process, whichever format it has."""

from typing import Protocol

from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource
from indexer.elf.dumps.core import Core, CoreThread, MappedFile
from indexer.elf.dumps.core_memory import CoreMemory
from indexer.elf.file import MAGIC
from symserver.cores.minidump.file import Minidump

_MINIDUMP_MAGIC = b"MDMP"


class Dump(Protocol):
    architecture: str
    memory: CoreMemory
    is_truncated: bool
    threads: list[CoreThread]  # the one that crashed comes first
    files: list[MappedFile]  # empty if the dump does not say what was mapped
    pid: int | None
    command: str | None
    fault_address: int | None
    vdso_address: int | None
    auxiliary_vector: dict[int, int]  # empty if the dump does not hold it


def check_magic(head: bytes) -> None:
    """Refuses a file by its first four bytes, so that a stream need not be read to its end."""
    if not head.startswith((MAGIC, _MINIDUMP_MAGIC)):
        raise MalformedError("not an ELF file, nor a minidump")


def open_dump(source: ByteSource) -> Dump:
    check_magic(head := source.read(0, min(4, source.size)))
    if head == _MINIDUMP_MAGIC:
        return Minidump(source)
    return Core(source)
