"""64-bit SPARC."""

from indexer.arch.model import Architecture
from indexer.arch.relocations import IGNORED, SET

SPARC_V9 = Architecture(
    machine=43,
    debug_relocations={  # pyelftools has no names for these
        **dict.fromkeys((3, 23), (SET, 4)),  # 32 and UA32
        **dict.fromkeys((32, 54), (SET, 8)),  # 64 and UA64
        **dict.fromkeys((76, 77), IGNORED),  # TLS_DTPOFF32 and TLS_DTPOFF64
    },
)
