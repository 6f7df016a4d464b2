"""Stages the files of images, each under the name and release that it has in its image."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from indexer.base.workers.worker import ask_parent
from indexer.ingest.layers import DamageMarkQuestion, LayerContents, LayerRecords, store_layer
from indexer.ingest.stager import StagedMember, Stager, StagingArea
from indexer.inputs.images.model import ContainerImage, ImageSource
from indexer.inputs.images.saved import saved_images
from indexer.inputs.protocol import OpenedFile, OpenedReference
from indexer.packages.layer import LayerChanges
from indexer.store.storage import Storage


def stage_registry_images(
    opened: OpenedReference, storage: Storage, area: StagingArea, stager: Stager
) -> None:
    # Most workers never reach a registry, and need not load an HTTP library.
    from indexer.inputs.images.registry import RegistryImages, listed_reference

    reference = listed_reference(opened)
    source = RegistryImages(reference, area.options.platforms, area.limits, area.directory)
    _stage_images(source, storage, area, stager, in_archive=False)


def stage_saved_images(
    opened: OpenedFile, storage: Storage, area: StagingArea, stager: Stager
) -> bool:
    """Returns False if the file is not an archive of images, or the index of a layout."""
    with saved_images(
        opened.content, opened.origin.location, area.options.platforms, area.limits, area.directory
    ) as source:
        if source is not None:
            _stage_images(source, storage, area, stager, in_archive=True)
        return source is not None


def _stage_images(
    source: ImageSource, storage: Storage, area: StagingArea, stager: Stager, in_archive: bool
) -> None:
    records = LayerRecords(storage, area.options, ask_parent(DamageMarkQuestion()))
    counted = set()
    for image in source.images():
        layers = []
        for layer in image.layers:
            read = partial(store_layer, source, layer, storage.blobs, area)
            layers.append(contents := records.contents(layer.digest, read))
            if layer.digest not in counted:
                counted.add(layer.digest)
                stager.errors += [((f"/{layer.digest}", *at), why) for at, why in contents.errors()]
                stager.without_id += contents.without_id
                stager.unopened += contents.unopened
        for file in _files_of_image(image, layers, in_archive):
            stager.staged.append(file)


def _files_of_image(
    image: ContainerImage, layers: Sequence[LayerContents], in_archive: bool
) -> Iterator[StagedMember]:
    """An archive may hold several images, so there the image's name precedes each file's path.

    An ELF file that a later layer deletes or replaces is kept, since it may be the unstripped copy
    of a program. But it is filed under its layer and has no version, for it is not in the image.
    """
    release = image.release
    prefix = (f"/{release.image}",) if in_archive else ()
    doubtful = _sources_newer_than_builds(layers)
    above = LayerChanges()
    for layer, contents in reversed(list(zip(image.layers, layers, strict=True))):
        hidden = replace(release, version="", source_version=layer.digest)
        for file in contents.files:
            path, *inner = file.members
            if file.facts is None and path in doubtful:
                continue
            names = contents.changes.names_left(path, above)
            for name in names:
                members = (*prefix, name, *inner)
                yield file._replace(members=members, release=file.release or release)
            if not names and file.facts is not None:
                members = (f"/{layer.digest}", *file.members)
                yield file._replace(members=members, release=file.release or hidden)
        above.add(contents.changes)


def _sources_newer_than_builds(layers: Sequence[LayerContents]) -> set[str]:
    """The paths of sources that were changed after the last layer that has a build with DWARF."""
    texts: dict[tuple[str, ...], str] = {}
    changed = set()
    for contents in layers:
        for file in contents.files:
            if file.facts is None:
                if texts.get(file.members, file.blob.digest) != file.blob.digest:
                    changed.add(file.members[0])
                texts[file.members] = file.blob.digest
        if any(file.facts and file.facts.has_dwarf for file in contents.files):
            changed.clear()
    return changed
