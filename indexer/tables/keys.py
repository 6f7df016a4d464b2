"""The names of derived files. A name changes exactly when a file that it is made from does."""

from indexer.base.limits import Limits
from indexer.store.manifest import Manifest, hash_key, later_tables


def unit_map(manifest: Manifest) -> str:
    files = manifest.primary, bool(manifest.embedded_tables) and manifest.executable
    return f"{hash_key(*files, *_later_inputs(manifest))}-units"


def symbols(manifest: Manifest) -> str:
    files = manifest.primary, manifest.executable, manifest.symbols
    return f"{hash_key(*files, *_later_inputs(manifest))}-symbols"


def name_index(manifest: Manifest) -> str:
    return f"{symbols(manifest)}-names"


def _later_inputs(manifest: Manifest) -> list[str]:
    """Those that the first release did not have. Most builds have none, and keep their keys."""
    return [*later_tables(manifest.embedded_tables), *filter(None, [manifest.witness])]


def shard(manifest: Manifest, number: int, limits: Limits) -> str:
    return f"{manifest.revision}-frames-{number}-{of_limits(limits)}"


def of_limits(limits: Limits) -> str:
    """These settings are part of a name, because a frame table records where they were exceeded."""
    return f"{limits.max_inline_depth}-{limits.max_reference_depth}-{limits.max_file_size}"


def source_names(manifest: Manifest) -> str:
    return f"{manifest.revision}-sources"
