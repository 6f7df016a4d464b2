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
    workers: int = setting(integer(0, 1024), 0, "Worker processes; 0 is one for each core.")
    cache_size: int | None = setting(size, None, "Disk for the files that can be rebuilt.")
    memory_size: int = setting(size, "1GiB", "Memory for the tables of the builds in use.")
    prepare_after: int = setting(integer(0), 100, "How much use gets a build its whole table.")


class Limits(SettingGroup, frozen=True):
    # The debug files of browsers and databases reach 10 GB.
    max_file_size: int = setting(positive(size), "32GiB", "The size of one file or section.")
    # Generated parsers and amalgamations reach 10 MB.
    max_source_size: int = setting(positive(size), "64MiB", "The size of one source file.")
    # A CI artifact is already four deep: zip, tar, deb, compressed kernel module.
    max_archive_depth: int = setting(integer(1, 64), 6, "The depth of archives inside archives.")
    # Expression templates reach a few hundred.
    max_inline_depth: int = setting(integer(1, 1 << 16), 1024, "The depth of inlined calls.")
    # Compilers make chains of a handful.
    max_reference_depth: int = setting(
        integer(1, 1 << 16), 64, "The length of a chain of DWARF entries that refer to the next."
    )
    # Mapped files do not count. With less than the minimum, a worker cannot even start.
    max_worker_memory: int = setting(size_from("64MiB"), "8GiB", "A worker's private memory.")
    # The slowest job makes the page index of a whole .debug_info.
    decode_timeout: float = setting(positive(duration), "5m", "The time for one decoding job.")
    index_timeout: float = setting(positive(duration), "1h", "The time to index a file or package.")
    # One or two deaths may have another cause than the build, such as a machine short of memory.
    max_worker_deaths: int = setting(integer(1), 3, "How many workers one build's jobs may end.")
    set_aside_time: float = setting(duration, "1h", "How long a build stays set aside.")
    # A large profile has a million addresses.
    max_addresses: int = setting(integer(1), 4_000_000, "The addresses in one request.")
    max_variable_addresses: int = setting(
        integer(1), 100_000, "The addresses in one request that asks for variables."
    )
    max_request_size: int = setting(positive(size), "128MiB", "The size of one request's body.")
    max_pending_requests: int = setting(integer(1), 1024, "The requests in progress at once.")
