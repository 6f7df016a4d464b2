"""MIPS, with 32 or 64 bits."""

from indexer.arch.model import Architecture
from indexer.arch.relocations import IGNORED, SET

MIPS = Architecture(
    machine=8,
    has_split_relocation_info=True,
    debug_relocations={
        "R_MIPS_32": (SET, 4),
        "R_MIPS_64": (SET, 8),
        "R_MIPS_TLS_DTPREL32": IGNORED,
        "R_MIPS_TLS_DTPREL64": IGNORED,
    },
)
