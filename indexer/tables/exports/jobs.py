"""The worker jobs that export a build, and the derived file that keeps its GSYM."""

from collections.abc import Iterator
from functools import partial

from indexer.base.arrays import Column
from indexer.base.limits import Limits
from indexer.store.manifest import Manifest, hash_key
from indexer.store.storage import Storage
from indexer.tables import keys
from indexer.tables.build_reader import BuildReader
from indexer.tables.exports.export import Export
from indexer.tables.exports.gsym.writer import GsymOptions, write_gsym
from indexer.tables.exports.slices.writer import SliceOptions, write_slice
from indexer.tables.frames import FrameTable
from indexer.tables.jobs import with_reader
from indexer.tables.pack import pack, unpack


def make_slice(storage: Storage, manifest: Manifest, options: SliceOptions) -> Export:
    return with_reader(storage, manifest, lambda reader: write_slice(reader, options)).value


def make_gsym(storage: Storage, manifest: Manifest, options: GsymOptions) -> Export:
    def tables(reader: BuildReader) -> Iterator[FrameTable]:
        for number, units in reader.unit_map.shards.items():
            key = keys.shard(manifest, number, storage.limits)
            yield FrameTable(reader.derive(key, partial(reader.decode, units)))

    def work(reader: BuildReader) -> Export:
        return write_gsym(reader.symbols, reader.unit_map, tables(reader), options)

    export = with_reader(storage, manifest, work).value
    packed = pack(export.reasons, {"file": Column(export.data, 4)})
    key = gsym_key(manifest, options.uuid, options.demangle, storage.limits)
    storage.derived.keep(key, packed)
    return export


def gsym_key(manifest: Manifest, uuid: bytes, demangle: bool, limits: Limits) -> str:
    settings = keys.of_limits(limits)
    return f"{hash_key(manifest.revision, uuid, demangle, settings)}-gsym"


def cached_gsym(storage: Storage, key: str) -> Export | None:
    data = storage.derived.read(key)
    if data is None:
        return None
    reasons, columns = unpack(data, dict[int, str])
    return Export(columns["file"].buffer, reasons)
