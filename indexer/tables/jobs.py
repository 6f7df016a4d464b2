"""What a worker process does for a build. Each job takes the storage and the build's manifest."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from indexer.base.errors import Error, StoreError, os_cause
from indexer.base.lru import LruCache
from indexer.base.workers.allocation import keep_freed_memory
from indexer.store.blobs.seekable import FrameCache
from indexer.store.cache.derived import DamagedCacheError
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables import keys
from indexer.tables.build_reader import BuildReader

Value = TypeVar("Value")

# This is large enough for the whole .debug_str of most builds, which every unit reads at random.
_FRAMES_BUDGET = 64 << 20
# A partial decode needs only this much beside its unit. Until some other job needs more, the cache
# stays that small, because memory that is used again costs a fifth less time than new memory.
_PARTIAL_BUDGET = 4 << 20
_frames = FrameCache(_PARTIAL_BUDGET)
_passing_frames = FrameCache(8 << 20)
_OPEN_BUILDS = 4
_readers = LruCache[tuple[Storage, str], BuildReader](_OPEN_BUILDS, BuildReader.close)
# Each failed attempt removes one damaged cache file, and a build has about this many cache files.
_ATTEMPTS = 12
# Decoding this many bytes of .debug_info takes no longer than a second job for a part of them.
_DECODED_WHOLE = 32 * 1024
# A batch starts no job after this time, because other requests may be waiting for the worker.
_BATCH_SECONDS = 0.05


class Done(NamedTuple, Generic[Value]):
    value: Value
    bytes_decompressed: int


class SmallBuild(NamedTuple):
    symbols: bytes
    unit_map: bytes
    frames: bytes | None  # of all the units, unless there is too much to decode unasked
    units_decoded: int


class JobCall(NamedTuple):
    job: Callable[..., Any]
    manifest: Manifest
    arguments: tuple[Any, ...]


def run_in_turn(storage: Storage, calls: Sequence[JobCall]) -> list[object]:
    """Returns the result or the error of each of the first calls, as far as the time allows."""
    deadline = time.monotonic() + _BATCH_SECONDS
    outcomes: list[object] = []
    for job, manifest, arguments in calls:
        try:
            outcomes.append(job(storage, manifest, *arguments))
        except Error as error:
            outcomes.append(error)
        if time.monotonic() > deadline:
            break
    return outcomes


def load_small_build(storage: Storage, manifest: Manifest) -> Done[SmallBuild]:
    """Tables that need no further job stay out of the cache: a file costs more than they do."""

    def work(reader: BuildReader) -> SmallBuild:
        symbols, unit_map = bytes(reader.symbol_data), bytes(reader.unit_map_data)
        units, derived = sorted(reader.unit_map.ranges), storage.derived
        if sum(map(reader.unit_map.unit_size, units)) > _DECODED_WHOLE:
            tables = {keys.symbols(manifest): symbols, keys.unit_map(manifest): unit_map}
            for key, table in tables.items():
                if not derived.has(key):
                    derived.keep(key, table)
        elif units:
            if prepared := derived.read(keys.shard(manifest, 0, storage.limits)):
                return SmallBuild(symbols, unit_map, bytes(prepared), 0)
            # Symbols answer in spite of a failure here, which the job for some units will report.
            with contextlib.suppress(Error):
                return SmallBuild(symbols, unit_map, reader.decode(units), len(units))
        return SmallBuild(symbols, unit_map, None, 0)

    return with_reader(storage, manifest, work, is_passing=True)


def decode_small_units(storage: Storage, manifest: Manifest, units: Sequence[int]) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: reader.decode(units), is_passing=True)


def load_symbols(storage: Storage, manifest: Manifest) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: bytes(reader.symbol_data))


def load_name_index(storage: Storage, manifest: Manifest) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: bytes(reader.name_index_data()))


def load_unit_map(storage: Storage, manifest: Manifest) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: bytes(reader.unit_map_data))


def decode_units(storage: Storage, manifest: Manifest, units: Sequence[int]) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: reader.decode(units))


def decode_addresses(
    storage: Storage, manifest: Manifest, addresses: Mapping[int, Sequence[int]]
) -> Done[list[bytes]]:
    """Returns a partial frame table for each unit, which is valid only at the given addresses."""
    only = {unit: [(at, at + 1) for at in sorted(set(some))] for unit, some in addresses.items()}

    def work(reader: BuildReader) -> list[bytes]:
        keep_freed_memory()
        largest = max(map(reader.unit_map.unit_size, only))
        _frames.grow_to(min(_PARTIAL_BUDGET + largest, _FRAMES_BUDGET))
        return [reader.decode([unit], only) for unit in only]

    return with_reader(storage, manifest, work, frames_budget=_PARTIAL_BUDGET)


def outline(storage: Storage, manifest: Manifest, only_if_cheap: bool) -> Done[list[int]]:
    """Derives the symbol table and the unit map. Returns the shards that are not yet built."""

    def work(reader: BuildReader) -> list[int]:
        if only_if_cheap and reader.file(manifest.primary).needs_preparing():
            return []
        _ = reader.symbol_data
        shards = {keys.shard(manifest, n, storage.limits): n for n in reader.unit_map.shards}
        kept = storage.derived.kept_among(shards)
        return [number for key, number in shards.items() if key not in kept]

    return with_reader(storage, manifest, work)


def build_shard(storage: Storage, manifest: Manifest, number: int) -> Done[None]:
    def work(reader: BuildReader) -> None:
        if number:  # the build is large, so more shards are likely to follow
            keep_freed_memory()
        table = reader.decode(reader.unit_map.shards[number])
        if not storage.derived.keep(keys.shard(manifest, number, storage.limits), table):
            raise storage.derived.refusal(len(table))

    return with_reader(storage, manifest, work)


def with_reader(
    storage: Storage,
    manifest: Manifest,
    work: Callable[[BuildReader], Value],
    is_passing: bool = False,
    frames_budget: int = _FRAMES_BUDGET,
) -> Done[Value]:
    """Runs `work` on the build's files, which stay open for the next job unless it fails.

    A passing job keeps no table and no reader. A run of small builds would otherwise
    push out the readers and frames of the large ones, which are costly to get back.
    """
    key = (storage, manifest.revision)
    attempts = 0
    while True:
        if is_passing:
            reader = BuildReader(storage, manifest, _passing_frames, keeps_tables=False)
        else:
            _frames.grow_to(frames_budget)
            reader = _readers.pop(key) or BuildReader(storage, manifest, _frames)
        before = reader.bytes_decompressed()
        try:
            value = work(reader)
            break
        except BaseException as error:
            reader.close()
            attempts += 1
            if isinstance(error, OSError):
                raise StoreError(f"cannot read the store: {os_cause(error)}") from error
            if not isinstance(error, DamagedCacheError) or attempts == _ATTEMPTS:
                raise
    done = Done(value, reader.bytes_decompressed() - before)
    if is_passing:
        reader.close()
    else:
        _readers.put(key, reader)
    return done
