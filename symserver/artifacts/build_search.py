"""Finds stored builds by the words that a person types.

No index can tell which paths contain a word, only which ids and names start with it. So each word
in turn leads to some candidates, and those that have the other words somewhere are kept.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from indexer.base.text import path_text
from indexer.elf.content_id import CONTENT_ID_PREFIX, is_content_id
from indexer.elf.identity import FileFormat
from indexer.store.catalog.file_names import PrefixSearch, builds_named
from indexer.store.catalog.files import Catalog
from indexer.store.catalog.origins import FileOrigin, OriginKind
from indexer.store.catalog.records import StoredFile
from indexer.store.manifest import find_build
from symserver.wire.inventory.search import MOST_LEADING_WORDS, Found, FoundBuild

_MOST_FOUND = 100
# An index is read further only while too few builds have turned up. 5,000 rows are enough for all
# the modules of a few kernels. With no words to check, the database itself can skip the copies of a
# file, which is quick enough for ten times as many.
_ROWS_SIFTED, _ROWS_LISTED = (500, 5000), (500, 5000, 50_000)
# A shorter word, such as `dd` or 2024, is more likely a name or a version than the start of an id.
_SHORTEST_LIKELY_ID = 6
_HEX = re.compile(r"(0x)?[0-9a-f]+")
_GO_ID_START = re.compile(r"[\w/-]{2,}", re.ASCII)
_SONAME = re.compile(r"[^/]+\.so(\.\d+)+")
# Distributions and debuginfod servers name files by their ids, which tells a person nothing.
_NAMED_BY_ID = re.compile(r"(^|/)[0-9a-f]{14,}(\.debug|/debuginfo|/executable)?$")

# For each build, some of the places where its files were found.
Places = dict[str, list[FileOrigin]]


async def search_builds(catalog: Catalog, words: list[str]) -> Found:
    found: Places = {}
    is_complete = True
    for leader in words[:MOST_LEADING_WORDS]:
        matches, is_exhausted = await _led_by(catalog, leader, words)
        found |= {build_id: matches[build_id] for build_id in matches if build_id not in found}
        is_complete &= is_exhausted and len(found) <= _MOST_FOUND
        if len(found) > _MOST_FOUND:
            break
    listed = list(islice(found, _MOST_FOUND))
    stored = await catalog.files_for(listed)
    builds = []
    for build_id in filter(stored.__contains__, listed):
        # The debug file of a program with no build-id is stored under an id of its own.
        whole = await find_build(catalog, build_id) if is_content_id(build_id) else None
        files = whole.files if whole else stored[build_id]
        builds.append(_describe(build_id, files, found[build_id], words))
    return Found(builds, is_complete)


async def _led_by(catalog: Catalog, leader: str, words: list[str]) -> tuple[Places, bool]:
    """Returns the matching builds that one word leads to, and whether those are all."""
    others = [word for word in words if word != leader]
    name = os.path.basename(leader)
    if not name and leader != words[0]:
        return {}, True  # a directory can only narrow down what another word leads to
    # Only the last part of a path is looked up, so its directories remain to be checked.
    beside_name = others if name == leader else words
    is_likely_id = len(leader) >= _SHORTEST_LIKELY_ID
    id_starts = _id_starts(leader) if is_likely_id or leader == words[0] else []
    # A library's file may have another name than programs know it by, as libc-2.31.so has.
    libraries = await builds_named(catalog.database, name) if _SONAME.fullmatch(name) else []
    for most_rows in _ROWS_SIFTED if beside_name else _ROWS_LISTED:
        search = PrefixSearch(catalog.database, most_rows, with_copies=bool(beside_name))
        with_id = [row for start in id_starts for row in await search.by_id(start)]
        with_name = await search.by_name(name)
        with_name += [(library.build_id, library.origin) for library in libraries]
        by_id = await _having_words(catalog, with_id, others)
        by_name = await _having_words(catalog, with_name, beside_name)
        matches = by_id | by_name if is_likely_id else by_name | by_id
        if search.is_complete or len(matches) > _MOST_FOUND:
            break
    return matches, search.is_complete


def _id_starts(word: str) -> list[str]:
    """The ways in which the catalog may spell an id that starts with the word."""
    lower = word.lower()
    if is_content_id(lower):
        return [lower]
    # Otherwise `ht`, typed on the way to htop, would list every file that has no build-id.
    if CONTENT_ID_PREFIX.startswith(word) or not _GO_ID_START.fullmatch(word):
        return []
    if not _HEX.fullmatch(lower):
        return [word]
    digits = lower.removeprefix("0x")
    # pprof shows a Go build id as the hex of its characters.
    text = bytes.fromhex(digits[: len(digits) // 2 * 2]).decode("latin-1")
    is_go_id = len(text) >= _SHORTEST_LIKELY_ID and _GO_ID_START.fullmatch(text)
    return [digits, text] if is_go_id else [digits]


async def _having_words(
    catalog: Catalog, candidates: list[tuple[str, FileOrigin]], words: list[str]
) -> Places:
    """The words may be spread over a build's files. In `libc6-dbg libm`, one names the package of
    the debug file, and the other names the library, which came in another package."""
    places: Places = defaultdict(list)
    if words:
        candidates = candidates + await catalog.first_origins({each for each, _ in candidates})
    for build_id, origin in candidates:
        places[build_id].append(origin)
    return {
        build_id: origins
        for build_id, origins in places.items()
        if not words or _count_words(origins, words) == len(words)
    }


def _count_words(origins: list[FileOrigin], words: list[str]) -> int:
    text = _folded(" ".join(map(_searched_text, origins)))
    return sum(_folded(word) in text for word in words)


def _folded(text: str) -> str:
    return text.lower().replace("_", "-")


def _searched_text(origin: FileOrigin) -> str:
    # In a registry the path has the tag, which must not match a file that a later layer hides.
    is_hidden = origin.kind is OriginKind.IMAGE and origin.image_label and not origin.image
    package = origin.package
    label = f"{package.name} {package.version}" if package else origin.image_label or ""
    return f"{label} {'' if is_hidden else origin.path}/{origin.member}"


def _describe(
    build_id: str, files: Sequence[StoredFile], places: list[FileOrigin], words: list[str]
) -> FoundBuild:
    closest = max(places, key=lambda origin: _count_words([origin], words))
    shown = min(
        (closest, *places, *(file.origin for file in files)),
        key=lambda origin: bool(_NAMED_BY_ID.search(origin.innermost_path)),
    )
    return FoundBuild(
        build_id=build_id,
        file=path_text(shown.member or shown.path),
        archive=path_text(shown.path) if shown.member else None,
        package=shown.package.name if shown.package else None,
        version=shown.package.version if shown.package else None,
        image=closest.image,
        mtime=shown.mtime,
        has_dwarf=any(file.facts.has_dwarf for file in files),
        has_executable=any(file.facts.is_executable for file in files),
        has_kallsyms=any(file.facts.format is FileFormat.KALLSYMS for file in files),
    )
