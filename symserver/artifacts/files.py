"""The bytes that the debuginfod routes serve: whole files and single sections."""

from typing import NamedTuple

from indexer.base.errors import LimitError, UpstreamError
from indexer.base.lru import LruCache
from indexer.base.workers.pool import WorkerPool
from indexer.elf.file import ElfFile
from indexer.store.blobs.protocol import Blobs, open_content
from indexer.store.catalog.records import StoredFile, StoredSource
from indexer.store.manifest import Build, check_uncontested
from indexer.store.storage import Storage
from symserver.artifacts.finder import StoredBuildFinder
from symserver.artifacts.roles import Role, file_in_role
from symserver.artifacts.verified_blobs import VerifiedBlobs, check_size

_REMEMBERED_FILES = 256


class Artifact(NamedTuple):
    """A stored file, or a part of one."""

    file: StoredFile | StoredSource
    offset: int
    size: int

    @property
    def is_whole(self) -> bool:
        return self.size == self.file.size


class Artifacts:
    def __init__(self, finder: StoredBuildFinder, storage: Storage, pool: WorkerPool) -> None:
        self.verified_blobs = VerifiedBlobs()
        self._finder = finder
        self._storage = storage
        self._pool = pool
        self._sections: LruCache[str, dict[str, tuple[int, int]]] = LruCache(_REMEMBERED_FILES)

    async def debuginfo(self, build_id: str) -> Artifact | None:
        build = await self._finder.find_file(build_id, "debuginfo")
        if build is not None:
            await self._finder.fetch_unlisted_companions(build)
        return _whole(build.debuginfo if build else None)

    async def executable(self, build_id: str) -> Artifact | None:
        build = await self._finder.find_file(build_id, "executable")
        return _whole(build.executable if build else None)

    async def section(self, build_id: str, name: str) -> Artifact | None:
        """Returns the section as it is stored, from the first file that has content for it."""
        build = await self._finder.find(build_id)
        check_uncontested(build_id, build)
        found = await self._section_in(build, name)
        failure = None
        for role in _roles_with(name):
            if found is None and not file_in_role(build, role):
                try:
                    build = await self._finder.find_file(build_id, role)
                except (UpstreamError, LimitError) as error:
                    failure = failure or error
                found = await self._section_in(build, name)
        if found is None and failure is not None:
            raise failure
        return found

    async def _section_in(self, build: Build | None, name: str) -> Artifact | None:
        for file in build.chosen_files() if build else ():
            if place := (await self._sections_of(file)).get(name):
                return Artifact(file, *place)
        return None

    async def _sections_of(self, file: StoredFile) -> dict[str, tuple[int, int]]:
        sections = self._sections.get(file.digest)
        if sections is None:
            timeout = self._storage.limits.decode_timeout
            blobs = self._storage.blobs
            sections = await self._pool.run(
                _read_sections, blobs, file.digest, file.size, timeout=timeout, input_size=file.size
            )
            self._sections.put(file.digest, sections)
        return sections


def _roles_with(section: str) -> tuple[Role, ...]:
    """Returns the roles of the files that may hold this section, the likelier one first."""
    if section.startswith((".debug_", ".zdebug_", ".gdb_index")):
        return ("debuginfo",)
    if section in (".symtab", ".strtab"):
        return ("debuginfo", "executable")
    return ("executable", "debuginfo")


def _whole(file: StoredFile | None) -> Artifact | None:
    return Artifact(file, 0, file.size) if file else None


def _read_sections(blobs: Blobs, digest: str, size: int) -> dict[str, tuple[int, int]]:
    with open_content(blobs, digest) as content:
        check_size(digest, content, size)
        elf = ElfFile(content)
    named = (elf.section(section.name) for section in elf.sections)
    return {section.name: (section.offset, section.size) for section in named if section}
