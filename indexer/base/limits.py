"""What symserver may use, and what one input may cost. Each field is the setting of its name."""

from dataclasses import dataclass

GIB = 1 << 30


@dataclass(frozen=True)
class Budgets:
    workers: int = 0  # 0 is one for each core
    cache_size: int = 20 * GIB
    memory_size: int = GIB
    prepare_after: int = 100


@dataclass(frozen=True)
class Limits:
    # Browser and database debug files reach 10 GB. Counts decompressed bytes.
    max_file_size: int = 32 * GIB
    # Generated parsers and amalgamations reach 10 MB.
    max_source_size: int = 64 << 20
    # A CI artifact is already four deep: zip, tar, deb, compressed kernel module.
    max_archive_depth: int = 6
    # Calls inlined into one another. Expression templates reach a few hundred.
    max_inline_depth: int = 1024
    # DWARF entries that each point to the next for a name or a type. Compilers make a handful.
    max_reference_depth: int = 64
    # Private memory of one worker. Mapped files do not count.
    max_worker_memory: int = 8 * GIB
    # One decoding job. The slowest inflates the whole .debug_info of a build.
    decode_timeout: float = 300.0
    # Indexing one file or package.
    index_timeout: float = 3600.0
    # Deaths or timeouts of workers that set a build aside. One or two may be the system's doing.
    max_worker_deaths: int = 3
    set_aside_time: float = 3600.0
    # In one request. A large profile has a million.
    max_addresses: int = 4_000_000
    max_variable_addresses: int = 100_000
    max_request_size: int = 128 << 20
    # Requests that are being symbolized or wait for it.
    max_pending_requests: int = 1024
