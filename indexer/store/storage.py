"""The part of a store that worker processes use: everything but the catalog."""

from dataclasses import dataclass
from pathlib import Path

from indexer.base.limits import Limits
from indexer.store.blobs.protocol import Blobs
from indexer.store.cache.derived import DerivedCache


@dataclass(frozen=True)
class Storage:
    blobs: Blobs
    derived: DerivedCache
    scratch: Path
    limits: Limits
