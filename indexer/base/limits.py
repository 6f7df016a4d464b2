"""The settings for what symserver may use, and for what one input may cost."""

from indexer.base.settings import (
    SettingGroup,
    duration,
    integer,
    positive,
    setting,
    size,
    size_from,
)

# A sender that brings fewer bytes than this within a timeout counts as silent.
LEAST_PROGRESS = 16 * 1024


class Budgets(SettingGroup, frozen=True):
    workers: int = setting(
        integer(0, 1024), 0, "How many worker processes to run; 0 means one for each core."
    )
    cache_size: int | None = setting(
        size, None, "The disk space for cached files, which can be rebuilt."
    )
    memory_size: int = setting(
        size, "1GiB", "The memory for the lookup tables of the builds in use."
    )
    prepare_after: int = setting(
        integer(0), 100, "How much a build must be used before its whole lookup table is made."
    )


class Limits(SettingGroup, frozen=True):
    # The debug files of browsers and databases reach 10 GB.
    max_file_size: int = setting(positive(size), "32GiB", "The largest file or section to read.")
    # Generated parsers and amalgamations reach 10 MB.
    max_source_size: int = setting(positive(size), "64MiB", "The largest source file to keep.")
    # A CI artifact is already four deep: zip, tar, deb, compressed kernel module.
    max_archive_depth: int = setting(integer(1, 64), 6, "How deeply archives may be nested.")
    # Expression templates reach a few hundred.
    max_inline_depth: int = setting(
        integer(1, 1 << 16), 1024, "The most inlined calls to follow at one address."
    )
    # Compilers make chains of a handful.
    max_reference_depth: int = setting(
        integer(1, 1 << 16), 64, "The longest chain of references between DWARF entries to follow."
    )
    # Mapped files do not count. With less than the minimum, a worker cannot even start.
    max_worker_memory: int = setting(
        size_from("64MiB"), "8GiB", "The most private memory that one worker may use."
    )
    # The slowest job makes the page index of a whole .debug_info.
    decode_timeout: float = setting(positive(duration), "5m", "How long one decoding job may take.")
    index_timeout: float = setting(
        positive(duration), "1h", "How long indexing one file or package may take."
    )
    # One or two deaths may have another cause than the build, such as a machine short of memory.
    max_worker_deaths: int = setting(
        integer(1), 3, "How many workers may die on one build before it is quarantined."
    )
    set_aside_time: float = setting(duration, "1h", "How long a build stays in quarantine.")
    # A large profile has a million addresses.
    max_addresses: int = setting(integer(1), 4_000_000, "The most addresses in one request.")
    max_variable_addresses: int = setting(
        integer(1), 100_000, "The most addresses in one request that asks for variables."
    )
    max_request_size: int = setting(positive(size), "128MiB", "The largest request body to accept.")
    max_pending_requests: int = setting(
        integer(1), 1024, "The most requests that may be in progress at once."
    )
