"""How to scan."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class ScanOptions:
    compression_level: int = 3
    follow_symlinks: bool = False
    exclude: tuple[re.Pattern[str], ...] = ()
    prepare: bool = False
