"""PowerPC, with 32 or 64 bits."""

from indexer.arch.model import Architecture
from indexer.arch.relocations import IGNORED, SET

_R_PPC_DTPREL32 = 78

PPC = Architecture(
    machine=20, debug_relocations={"R_PPC_ADDR32": (SET, 4), _R_PPC_DTPREL32: IGNORED}
)
PPC64 = Architecture(
    machine=21,
    has_function_descriptors=True,  # in the older of its two ABIs, ELFv1
    debug_relocations={
        "R_PPC64_ADDR32": (SET, 4),
        "R_PPC64_ADDR64": (SET, 8),
        "R_PPC64_DTPREL64": IGNORED,
    },
)
