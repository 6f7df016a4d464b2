"""32-bit ARM."""

from indexer.arch.model import Architecture
from indexer.arch.relocations import IGNORED, SET

ARM = Architecture(
    machine=40,
    has_thumb_bit=True,
    debug_relocations={"R_ARM_ABS32": (SET, 4), "R_ARM_TLS_LDO32": IGNORED},
)
