"""Finds builds by the name of a file, for crash text that has no build-id and for people."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from indexer.base.release import IMAGE_KEY_START
from indexer.elf.content_id import CONTENT_ID_PREFIX, is_content_id
from indexer.elf.identity import FileFacts
from indexer.store.catalog.database import Reader, fetch_in
from indexer.store.catalog.facts import decode_facts
from indexer.store.catalog.origins import ORIGIN_COLUMNS, FileOrigin, origin_of_row

# What may follow the name that a trace has: a library's version, or a suffix of modules or debug
# files.
_SUFFIX = re.compile(rb"(?:(?:\.\d+)*|\.ko(?:\.xz|\.zst|\.gz)?)(?:\.debug|\.dbg)?")
_MODULE = re.compile(rb".*\.ko(?:\.xz|\.zst|\.gz)?(?:\.debug|\.dbg)?")
_KERNEL_SUFFIX = re.compile(rb"-\d.*")
_SELECT = f"SELECT f.build_id, {ORIGIN_COLUMNS} FROM origins o JOIN files f ON f.id = o.file"
_NAMES_BETWEEN = "SELECT DISTINCT name FROM origins WHERE name >= ? AND name < ?"
_ANY_NAME_BETWEEN = "SELECT 1 FROM origins WHERE name >= ? AND name < ? LIMIT 1"
# One row for each build, however many copies of it there are.
_BEST_ORIGINS = f"""SELECT * FROM (
    SELECT f.build_id, {ORIGIN_COLUMNS}, row_number() OVER (
        PARTITION BY f.build_id
        ORDER BY (o.member = ? OR o.path = ?) DESC, o.member = ?, o.mtime, o.id DESC
    ) AS place
    FROM origins o JOIN files f ON f.id = o.file
    WHERE f.build_id IS NOT NULL AND o.name IN ({{}})
) ranked WHERE place = 1"""
_MOST_RETURNED = 5000
# The innermost query walks one index, and stops at its limit whatever it has found. The one around
# it can reduce the copies of a file to the newest. CROSS JOIN makes SQLite start from those rows.
_WALK = f"""SELECT f.build_id, {ORIGIN_COLUMNS}, kept.walked FROM (
    SELECT max(id) AS id, sum(count(*)) OVER () AS walked FROM (
        SELECT o.id, o.file FROM {{tables}} AND {{column}} >= ? AND {{column}} < ?
        ORDER BY {{walk_order}} LIMIT ?
    ) walk GROUP BY {{distinct}}
) kept CROSS JOIN origins o CROSS JOIN files f WHERE o.id = kept.id AND f.id = o.file
ORDER BY {{order}}, o.id DESC LIMIT {_MOST_RETURNED}"""


class NamedOrigin(NamedTuple):
    build_id: str
    origin: FileOrigin
    has_executable: bool
    # Only a file with no build-id has these two. `NamedBuild` describes them.
    code_mappings: tuple[tuple[int, int], ...] = ()
    stripped_from: str | None = None


async def builds_named(database: Reader, path: str) -> list[NamedOrigin]:
    """Finds the builds that have a file with the base name of `path`, the newest file first.

    A library is also found by its SONAME, if its file's name starts with the same word.

    Each comes with one origin: one at that very path if there is any, and one in a package rather
    than a loose copy, whose time may be only that of the copying.
    """
    name = os.path.basename(os.fsencode(path))
    names = [each for each in await _names_like(database, name) if _is_named(each, name)]
    origins = await _best_origins(database, names, path)
    relatives = await _best_origins(
        database, await _libraries_like(database, name) - {*names}, path
    )
    query = "SELECT build_id, digest, facts FROM files WHERE build_id IN ({})"
    executables: dict[str, FileFacts] = {}
    for build_id, digest, text in await fetch_in(database, query, origins | relatives):
        facts = decode_facts(digest, text)
        if facts.is_executable:
            executables[build_id] = facts
        if build_id not in origins and facts.soname == os.fsdecode(name):
            origins[build_id] = relatives[build_id]
    newest = sorted(origins, key=lambda each: (-origins[each].mtime, each))
    listed = [executables[each] for each in newest if each in executables]
    originals = await _originals(database, [file for file in listed if file.lacks_build_id])
    return [
        NamedOrigin(each, origins[each], True, executables[each].code_mappings, originals.get(each))
        if each in executables
        else NamedOrigin(each, origins[each], False)
        for each in newest
        # A debug file with no build-id is reached through the executable that links to it.
        if each in executables or not is_content_id(each)
    ]


async def _originals(database: Reader, files: list[FileFacts]) -> dict[str | None, str | None]:
    """Stripping changes a content id. For each stripped copy among these files, this finds the id
    of a fuller one with the same code, unless the copy has a stored debug file of its own."""
    query = "SELECT alias FROM aliases WHERE alias IN ({})"
    links = {file.links_to for file in files if file.links_to}
    stored_links = {key for (key,) in await fetch_in(database, query, links)}

    def richness(file: FileFacts) -> tuple[bool, int]:
        return file.has_dwarf, file.symbol_level

    fullest = {(file.layout_hash, file.code_hash): file for file in sorted(files, key=richness)}
    linked = {file.linked_as: file for file in files}
    originals = {}
    for file in files:
        if file.links_to in stored_links:
            original = linked.get(file.links_to, file)
        else:
            original = fullest[file.layout_hash, file.code_hash]
        if file.code_hash and richness(original) > richness(file):
            originals[file.build_id] = original.build_id
    return originals


async def images_having(database: Reader, build_ids: Iterable[str]) -> dict[str, list[str]]:
    """For each build, the container images that have a file of it, as `NAME:TAG`."""
    rows = await fetch_in(
        database,
        f"{_SELECT} WHERE substr(o.family, 1, 1) = ? AND f.build_id IN ({{}}) ORDER BY o.id",
        *(build_ids, IMAGE_KEY_START),
    )
    images: dict[str, dict[str, None]] = defaultdict(dict)
    for build_id, origin in _with_origins(rows):
        if origin.image:
            images[build_id][origin.image] = None
    return {build_id: list(names) for build_id, names in images.items()}


async def _best_origins(
    database: Reader, names: Iterable[bytes], path: str
) -> dict[str, FileOrigin]:
    whole = os.fsencode(path)
    origins: dict[str, FileOrigin] = {}
    for build_id, *row, _ in await fetch_in(database, _BEST_ORIGINS, names, whole, whole, b""):
        origin = origin_of_row(row)
        # Very many names take several queries, and each may have a row for the build.
        if build_id not in origins or origin.innermost_path == path:
            origins[build_id] = origin
    return origins


async def _libraries_like(database: Reader, name: bytes) -> set[bytes]:
    """Lists names under which a library of this SONAME may lie, as libc.so.6 in libc-2.31.so."""
    if b".so" not in name:
        return set()
    stem = re.split(rb"[-.]", name)[0]
    rows = await database.fetch(_NAMES_BETWEEN, stem + b"-0", stem + b"-:")  # ":" follows "9"
    rows += await database.fetch(_NAMES_BETWEEN, stem + b".so", stem + b".sp")
    return {bytes(stored) for (stored,) in rows if b".so" in bytes(stored)}


async def _names_like(database: Reader, name: bytes) -> list[bytes]:
    """Lists stored names that may be `name` with a suffix, or a kernel module's spelling of it."""
    if not name:
        return []
    # A suffix starts with a dot, or for a kernel with a dash. Those come just before "/".
    first = name if name == b"vmlinux" else name + b"."
    rows = await database.fetch(_NAMES_BETWEEN, first, name + b"/")
    for stem in await _stored_spellings(database, name.partition(b".ko")[0]):
        rows += await database.fetch(_NAMES_BETWEEN, stem + b".ko", stem + b".kp")
    return list({name, *(bytes(stored) for (stored,) in rows)})


async def _stored_spellings(database: Reader, name: bytes) -> list[bytes]:
    """The kernel spells a module's dashes as underscores, so each may stand for either. This lists
    the spellings with which some stored name starts, and none for a name that has neither sign."""
    start, *words = re.split(rb"[-_]", name)
    stems = [start]
    for word in words:
        longer = [stem + separator + word for stem in stems for separator in (b"-", b"_")]
        stems = [s for s in longer if await database.fetch(_ANY_NAME_BETWEEN, s, s + b"\xff")]
    return stems if words else []


def _is_named(stored: bytes, name: bytes) -> bool:
    if not stored.startswith(name):
        return bool(_MODULE.fullmatch(stored))  # only a module is listed under another spelling
    rest = stored[len(name) :]
    if name == b"vmlinux" and _KERNEL_SUFFIX.fullmatch(rest):
        return True
    # python3.11 is not a version of python3, as libfoo.so.1.2 is of libfoo.so.1.
    is_other_program = rest[1:2].isdigit() and b".so" not in name
    return bool(_SUFFIX.fullmatch(rest)) and not is_other_program


class PrefixSearch:
    """Collects the builds whose id or name has a given start, each with a place where it was found.

    No index is read further than `most_rows`, and `is_complete` says whether that was enough.
    Without `with_copies`, a file that was found in many places is listed only with the newest.
    """

    def __init__(self, database: Reader, most_rows: int, *, with_copies: bool) -> None:
        self._database = database
        self._most_rows = most_rows
        self._distinct = "id" if with_copies else "file"
        self.is_complete = True

    async def by_id(self, start: str) -> list[tuple[str, FileOrigin]]:
        """The start of a content id also finds the files that have a build-id as well."""
        sources = {"f.build_id": "files f CROSS JOIN origins o WHERE o.file = f.id"}
        if is_content_id(start) and start != CONTENT_ID_PREFIX:
            sources["a.alias"] = "aliases a CROSS JOIN origins o WHERE o.file = a.file"
        found = []
        for column, tables in sources.items():
            parts = {"tables": tables, "column": column, "walk_order": column}
            found += await self._walk(start, start + "~", order="f.build_id", **parts)
        return found

    async def by_name(self, start: str) -> list[tuple[str, FileOrigin]]:
        """Looks at the names of files, packages and images, and at tags, in that order. The builds
        of each are ordered by name, and then the newest first."""
        name = os.fsencode(start)
        spellings = dict.fromkeys([name, *await _stored_spellings(self._database, name)])
        found = []
        for column, key in (
            *(("o.name", spelling) for spelling in spellings),
            ("o.package", name),
            ("o.stated_package", name),
            ("o.family", IMAGE_KEY_START + name),
        ):
            tables = f"origins o WHERE {column} IS NOT NULL"
            parts = {"tables": tables, "column": column, "walk_order": f"{column}, o.id DESC"}
            found += await self._walk(key, key + b"\xff", order=column, **parts)
        return found

    async def _walk(
        self, lowest: str | bytes, beyond: str | bytes, **parts: str
    ) -> list[tuple[str, FileOrigin]]:
        query = _WALK.format(distinct=self._distinct, **parts)
        rows = await self._database.fetch(query, lowest, beyond, self._most_rows)
        if rows and (rows[0][-1] == self._most_rows or len(rows) == _MOST_RETURNED):
            self.is_complete = False
        # A dwz or DWO file may have no build-id.
        return _with_origins([row[:-1] for row in rows if row[0] is not None])


def _with_origins(rows: list[Any]) -> list[tuple[str, FileOrigin]]:
    return [(build_id, origin_of_row(origin)) for build_id, *origin in rows]
