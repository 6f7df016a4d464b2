"""IBM Z: s390 and s390x."""

from indexer.arch.model import Architecture
from indexer.arch.relocations import IGNORED, SET

S390 = Architecture(
    machine=22,
    has_wide_hash_entries=True,
    debug_relocations={
        "R_390_32": (SET, 4),
        "R_390_64": (SET, 8),
        52: IGNORED,  # TLS_LDO32
        "R_390_TLS_LDO64": IGNORED,
    },
)
