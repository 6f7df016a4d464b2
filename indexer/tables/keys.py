"""The names of derived files. Each depends on exactly the files that its content depends on."""

from indexer.store.manifest import Manifest, hash_key


def unit_map(manifest: Manifest) -> str:
    return f"{hash_key(manifest.primary, manifest.has_go_code and manifest.executable)}-units"


def symbols(manifest: Manifest) -> str:
    return f"{hash_key(manifest.primary, manifest.executable, manifest.symbols)}-symbols"


def shard(manifest: Manifest, number: int) -> str:
    return f"{manifest.revision}-frames-{number}"


def source_names(manifest: Manifest) -> str:
    return f"{manifest.revision}-sources"
