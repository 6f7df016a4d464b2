"""What symserver knows about each processor. To add one, write its module and list it here."""

from indexer.arch import (
    aarch64,
    alpha,
    arm,
    i386,
    loongarch,
    mips,
    powerpc,
    riscv,
    s390,
    sparc,
    x86_64,
)
from indexer.arch.model import Architecture, UnwindableArchitecture

ARCHITECTURES = (
    x86_64.X86_64,
    i386.I386,
    aarch64.AARCH64,
    alpha.ALPHA,
    arm.ARM,
    loongarch.LOONGARCH,
    mips.MIPS,
    powerpc.PPC,
    powerpc.PPC64,
    riscv.RISCV,
    s390.S390,
    sparc.SPARC_V9,
)
UNWINDABLE = {each.name: each for each in ARCHITECTURES if isinstance(each, UnwindableArchitecture)}
_BY_MACHINE = {each.machine: each for each in ARCHITECTURES}


def by_machine(machine: int) -> Architecture:
    """Looks up an ELF header's e_machine. A processor that is not listed gets the defaults."""
    return _BY_MACHINE.get(machine) or Architecture(machine=machine)


def by_uname(machine: str, word_size: int) -> UnwindableArchitecture | None:
    """Finds the architecture of a process, given what `uname -m` prints on its system."""
    runnable = (each for each in UNWINDABLE.values() if machine in each.uname_machines)
    return next((each for each in runnable if each.word_size == word_size), None)
