"""LoongArch. Its linkers shorten code, so in an object file even a length takes two relocations."""

from indexer.arch.model import Architecture
from indexer.arch.relocations import ADD, IGNORED, LOW_SIX_BITS, SET, SUBTRACT, ULEB128

_WIDTHS = {"6": LOW_SIX_BITS, "8": 1, "16": 2, "24": 3, "32": 4, "64": 8, "_ULEB128": ULEB128}

LOONGARCH = Architecture(
    machine=258,
    debug_relocations={
        "R_LARCH_32": (SET, 4),
        "R_LARCH_64": (SET, 8),
        **{f"R_LARCH_ADD{suffix}": (ADD, width) for suffix, width in _WIDTHS.items()},
        **{f"R_LARCH_SUB{suffix}": (SUBTRACT, width) for suffix, width in _WIDTHS.items()},
        "R_LARCH_TLS_DTPREL32": IGNORED,
        "R_LARCH_TLS_DTPREL64": IGNORED,
        "R_LARCH_RELAX": IGNORED,
    },
)
