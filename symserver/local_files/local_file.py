"""An ELF file on this machine, and the debug files that lie where other tools look for them."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.elf.compression import debug_section
from indexer.elf.content_id import content_id, htlhash, is_content_id
from indexer.elf.debug_link import crc_of, read_debug_link
from indexer.elf.file import ET_CORE, SHT_SYMTAB, ElfFile
from indexer.elf.identity import has_code
from indexer.elf.ids import read_ids
from indexer.elf.local import open_elf
from indexer.elf.pclntab import GO_TABLE_SECTIONS

_DEBUG_DIRECTORY = "/usr/lib/debug"
_LONGEST_PATH = 4096


class LocalFile(NamedTuple):
    path: str
    build_id: str | None
    is_64: bool
    has_dwarf: bool
    has_symbols: bool  # whether it has more symbols than the exported ones
    ids: tuple[str, ...]  # all that it is found by: its build-ids, and then its content id
    has_code: bool
    has_debug_frame: bool  # in itself or in its debug file
    debug_file: str | None = None  # a separate file with DWARF, and the same build-id or CRC
    supplements: tuple[str, ...] = ()  # dwz and dwp files

    @property
    def companions(self) -> list[str]:
        return list(filter(None, [self.debug_file, *self.supplements]))

    @property
    def leads_to_dwarf(self) -> bool:
        return self.has_dwarf or self.debug_file is not None


def read_local_file(path: str, root: str = "", name: str | None = None) -> LocalFile:
    """For a file in a container, `root` is the container's root and `name` its path in there."""
    try:
        with open_elf(path) as elf:
            if elf.type == ET_CORE:
                raise MalformedError("it is a core, which `symserver backtrace` reads")
            ids = read_ids(elf)
            build_id = next(iter(ids), None)
            name = name or os.path.realpath(path)
            debug_file = None
            if not _has_dwarf(elf):
                places = (root + place for place in _debug_places(elf, name, build_id))
                debug_file = next((p for p in places if _is_debug_file(p, elf)), None)
            supplements = [f"{root}{name}.dwp", _dwz_place(debug_file or path, root)]
            has_symbols = bool(
                elf.section_of_type(SHT_SYMTAB)
                or elf.section(".gnu_debugdata")
                or any(map(elf.section, GO_TABLE_SECTIONS))
            )
            found = tuple(filter(os.path.isfile, supplements))
            return LocalFile(
                *(path, build_id, elf.is_64, _has_dwarf(elf), has_symbols),
                ids=(*ids, content_id(htlhash(elf.source))),
                has_code=has_code(elf),
                has_debug_frame=_has_debug_frame(debug_file or path),
                debug_file=debug_file,
                supplements=found,
            )
    except MalformedError as error:
        raise MalformedError(f"{path}: {error}") from None


def places_by_id(build_id: str) -> list[str]:
    """Where distributions and perf's build-id cache keep the files of a build."""
    if "/" in build_id or is_content_id(build_id):
        return []
    name = f".build-id/{build_id[:2]}/{build_id[2:]}"
    cached = os.path.expanduser(f"~/.debug/{name}")  # in an old cache this is the file itself
    in_cache = f"{cached}/elf", f"{cached}/debug", cached
    return [f"/usr/lib/{name}", f"{_DEBUG_DIRECTORY}/{name}.debug", *in_cache]


def _has_debug_frame(path: str) -> bool:
    with open_elf(path) as elf:
        return debug_section(elf, ".debug_frame") is not None


def _has_dwarf(elf: ElfFile) -> bool:
    return debug_section(elf, ".debug_info") is not None


def _linked_name(elf: ElfFile, section_name: str) -> str:
    section = elf.section(section_name)
    content = elf.stored(section).read(0, min(section.size, _LONGEST_PATH)) if section else b""
    return os.fsdecode(content.partition(b"\0")[0])


def _debug_places(elf: ElfFile, name: str, build_id: str | None) -> Iterator[str]:
    if build_id:
        yield f"{_DEBUG_DIRECTORY}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    beside = os.path.dirname(name)
    if link := os.path.basename(_linked_name(elf, ".gnu_debuglink")):
        for directory in (beside, f"{beside}/.debug", _DEBUG_DIRECTORY + beside):
            yield f"{directory}/{link}"


def _is_debug_file(path: str, stripped: ElfFile) -> bool:
    with contextlib.suppress(OSError, MalformedError), open_elf(path) as elf:
        if ids := read_ids(stripped):
            return ids[0] in read_ids(elf) and _has_dwarf(elf)
        link = read_debug_link(stripped)
        return link is not None and _has_dwarf(elf) and crc_of(elf.source) == link.crc
    return False


def _dwz_place(path: str, root: str) -> str:
    with open_elf(path) as elf:
        link = _linked_name(elf, ".gnu_debugaltlink")
    if link.startswith("/"):
        return root + link
    return os.path.join(os.path.dirname(os.path.realpath(path)), link)
