"""Describes what the store holds for a build."""

from indexer.base.text import path_text
from indexer.elf.identity import FileFormat, SymbolLevel
from indexer.store.catalog.files import Catalog
from indexer.store.catalog.origins import FileOrigin, OriginKind, Trust
from indexer.store.catalog.records import StoredFile
from indexer.store.catalog.sources import SourceCatalog
from indexer.store.manifest import DWO_PREFIX, Build
from symserver.wire.inventory.holdings import Companion, HeldFile, Holdings, Origin

# A command asks what the store holds whenever an answer is incomplete, so these spare it an import.
COMMON_MACHINES = {62: "x86_64", 183: "aarch64"}


async def describe(catalog: Catalog, build_id: str, build: Build) -> Holdings:
    own_id = build.files[0].facts.build_id or build_id
    # A debug file that is paired by its CRC has an id of its own, and the sources are under that.
    debug_id = (build.debuginfo and build.debuginfo.facts.build_id) or own_id
    manifest = build.manifest
    uses_kallsyms = manifest.format is FileFormat.KALLSYMS
    has_symbol_table = any(f.facts.symbol_level > SymbolLevel.DYNAMIC for f in build.chosen_files())
    return Holdings(
        build_id=build_id,
        revision=manifest.revision,
        has_dwarf=manifest.dwarf is not None,
        has_symbols=has_symbol_table or uses_kallsyms,
        uses_kallsyms=uses_kallsyms,
        has_go_table="go" in manifest.embedded_tables,
        has_executable=manifest.executable is not None,
        conflict=build.is_contested or bool(await catalog.conflicts([own_id])),
        sources=await SourceCatalog(catalog).count_linked(debug_id),
        files=[await _describe_file(catalog, build, file) for file in build.files],
        companions=[
            Companion(
                "dwo" if key.startswith(DWO_PREFIX) else "dwz", key.split(":")[-1], bool(digest)
            )
            for key, digest in manifest.companions.items()
        ],
    )


async def _describe_file(catalog: Catalog, build: Build, file: StoredFile) -> HeldFile:
    manifest = build.manifest
    chosen = {
        "debuginfo": build.debuginfo and build.debuginfo.digest,
        "executable": manifest.executable,
        "dwarf": manifest.dwarf,
        "symbols": manifest.primary if manifest.format is FileFormat.KALLSYMS else manifest.symbols,
    }
    return HeldFile(
        sha256=file.digest,
        size=file.size,
        stored_size=file.stored_size,
        machine=_machine_name(file.facts.machine),
        trust=Trust(file.trust).name.lower(),
        roles=[role for role, digest in chosen.items() if digest == file.digest],
        origins=list(map(_describe_origin, await catalog.origins(file.digest))),
        content_id=file.facts.content_id,
    )


def _describe_origin(origin: FileOrigin) -> Origin:
    digest = origin.release.source_version if origin.release and origin.image else None
    return Origin(
        *(path_text(origin.path), path_text(origin.member) or None, origin.image, digest),
        package=origin.package.name if origin.package else None,
        version=origin.package.version if origin.package else None,
        from_repository=origin.kind in (OriginKind.REPOSITORY, OriginKind.UNSIGNED_REPOSITORY),
    )


def _machine_name(machine: int | None) -> str:
    if machine in COMMON_MACHINES:
        return COMMON_MACHINES[machine]
    from elftools.elf.enums import ENUM_E_MACHINE  # takes 14 ms, which a lookup need not pay

    names = {number: name for name, number in ENUM_E_MACHINE.items()}
    return names.get(machine or 0, str(machine)).removeprefix("EM_").lower()
