"""How to scan, and what to keep."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class ScanOptions:
    """The first fields are the settings of their names."""

    compression_level: int = 3
    follow_symlinks: bool = False
    exclude: tuple[re.Pattern[str], ...] = ()
    prepare: bool = False
    index_sources: bool = True
    source_roots: tuple[str, ...] = ()
    source_maps: tuple[tuple[str, str], ...] = ()
    # Reads unchanged files too.
    force: bool = False
    # elfutils' narrower ways to scan. Its patterns are tried on files, and never on directories.
    only_paths: re.Pattern[str] | None = None
    skip_paths: re.Pattern[str] | None = None
    max_depth: int | None = None
    one_file_system: bool = False
    loose_files: bool = True
    package_suffixes: tuple[str, ...] | None = None  # None is any package, known by its content


@dataclass(frozen=True)
class Retention:
    """0 is no limit."""

    max_age: float = 0
    max_store_size: int = 0
    gc_interval: float = 86400
