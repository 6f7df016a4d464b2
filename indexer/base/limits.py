"""Bounds on what one input may cost. Each field is a setting of the same name."""

from dataclasses import dataclass

GIB = 1 << 30


@dataclass(frozen=True)
class Limits:
    # Browser and database debug files reach 10 GB. Counts decompressed bytes.
    max_file_size: int = 32 * GIB
    # A CI artifact is already four deep: zip, tar, deb, compressed kernel module.
    max_archive_depth: int = 6
    # Private memory of one worker. Mapped files do not count.
    max_worker_memory: int = 8 * GIB
    # One decoding job. The slowest inflates the whole .debug_info of a build.
    decode_timeout: float = 300.0
    # Indexing one file or package.
    index_timeout: float = 3600.0
