"""What a worker process does for a build. Each job takes the storage and the build's manifest."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from indexer.base.errors import StoreError, os_cause
from indexer.base.lru import LruCache
from indexer.store.blobs.seekable import FrameCache
from indexer.store.cache.derived import DamagedCacheError
from indexer.store.manifest import Manifest
from indexer.store.storage import Storage
from indexer.tables import keys
from indexer.tables.build_reader import BuildReader

Value = TypeVar("Value")

# This is large enough for the whole .debug_str of most builds, which every unit reads at random.
_frames = FrameCache(64 << 20)
_OPEN_BUILDS = 4
_readers = LruCache[tuple[Storage, str], BuildReader](_OPEN_BUILDS, BuildReader.close)
# Each failed attempt removes one damaged cache file, and a build has about this many cache files.
_ATTEMPTS = 12


class Done(NamedTuple, Generic[Value]):
    value: Value
    bytes_decompressed: int


def load_symbols(storage: Storage, manifest: Manifest) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: bytes(reader.symbol_data))


def load_unit_map(storage: Storage, manifest: Manifest) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: bytes(reader.unit_map_data))


def decode_units(storage: Storage, manifest: Manifest, units: Sequence[int]) -> Done[bytes]:
    return with_reader(storage, manifest, lambda reader: reader.decode(units))


def decode_addresses(
    storage: Storage, manifest: Manifest, addresses: Mapping[int, Sequence[int]]
) -> Done[bytes]:
    """Returns a partial frame table, which is valid only at the addresses given for each unit."""
    only = {unit: [(at, at + 1) for at in sorted(set(some))] for unit, some in addresses.items()}
    return with_reader(storage, manifest, lambda reader: reader.decode(only, only))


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
        table = reader.decode(reader.unit_map.shards[number])
        if not storage.derived.keep(keys.shard(manifest, number, storage.limits), table):
            raise StoreError(f"cannot write to {storage.derived.root}: is the disk full?")

    return with_reader(storage, manifest, work)


def with_reader(
    storage: Storage, manifest: Manifest, work: Callable[[BuildReader], Value]
) -> Done[Value]:
    """Runs `work` on the build's files, which stay open for the next job unless it fails."""
    key = (storage, manifest.revision)
    attempts = 0
    while True:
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
    _readers.put(key, reader)
    return Done(value, reader.bytes_decompressed() - before)
