"""DEC Alpha."""

from indexer.arch.model import Architecture

ALPHA = Architecture(machine=0x9026, has_wide_hash_entries=True)
