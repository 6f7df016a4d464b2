"""Finds builds by the name of a file, for crash text that has no build-id and for people."""

import os
import re
from typing import Any

from indexer.store.catalog.database import Reader
from indexer.store.catalog.origins import ORIGIN_COLUMNS, FileOrigin, origin_of_row

_MOST_ROWS = 1000
# What may follow the name that a trace has: a library's version, or a suffix of modules or debug
# files.
_SUFFIX = re.compile(rb"(?:(?:\.\d+)*|\.ko(?:\.xz|\.zst|\.gz)?)(?:\.debug|\.dbg)?")
_KERNEL_SUFFIX = re.compile(rb"-\d.*")
_HEX = re.compile(r"(0[xX])?[0-9a-fA-F]+")
_ID_START = re.compile(r"[A-Za-z0-9_/-]{2,}")  # also matches the start of a Go build id
_SELECT = f"SELECT f.build_id, {ORIGIN_COLUMNS} FROM origins o JOIN files f ON f.id = o.file"


async def builds_named(database: Reader, path: str) -> list[tuple[str, FileOrigin]]:
    """Finds the builds that have a file with the base name of `path`, the newest first."""
    name = os.path.basename(os.fsencode(path))
    found = []
    # The kernel spells a module's dashes as underscores.
    for stem in dict.fromkeys([name, name.replace(b"_", b"-")] if name else []):
        rows = await database.fetch(
            f"SELECT f.build_id, o.name, {ORIGIN_COLUMNS}"
            " FROM origins o JOIN files f ON f.id = o.file"
            " WHERE o.name >= ? AND o.name < ? AND f.build_id IS NOT NULL"
            " ORDER BY o.id DESC LIMIT ?",
            *(stem, stem + b"/", _MOST_ROWS),  # "-" and "." come just before "/"
        )
        for build_id, stored, *origin in rows:
            rest = stored[len(stem) :]
            is_version = rest[1:2].isdigit() and rest.startswith(b".") and b".so" not in stem
            is_kernel = stem == b"vmlinux" and _KERNEL_SUFFIX.fullmatch(rest)
            is_module = rest.startswith(b".ko")
            if is_kernel or (
                _SUFFIX.fullmatch(rest) and not is_version and (stem == name or is_module)
            ):
                found.append((build_id, origin_of_row(origin)))
    return found


async def builds_starting(
    database: Reader, word: str, most_rows: int
) -> tuple[list[tuple[str, FileOrigin]], list[tuple[str, FileOrigin]], bool]:
    """Searches for builds by the start of an id or a name. Each query walks one index.

    Returns the builds whose id starts with `word`; those whose file or package name starts with the
    base name of `word`, ordered by name and then the newest first; and whether both lists are
    complete.
    """
    by_id = []
    if _ID_START.fullmatch(word):
        start = word.lower().removeprefix("0x") if _HEX.fullmatch(word) else word
        by_id = await database.fetch(
            f"{_SELECT} WHERE f.build_id >= ? AND f.build_id < ? ORDER BY f.build_id LIMIT ?",
            *(start, start + "~", most_rows),
        )
    name = os.path.basename(os.fsencode(word))
    by_file, by_package = [
        await database.fetch(
            f"{_SELECT} WHERE {column} >= ? AND {column} < ? AND f.build_id IS NOT NULL"
            f" ORDER BY {column}, o.id DESC LIMIT ?",
            *(name, name + b"\xff", most_rows),
        )
        for column in ("o.name", "o.package")
    ]
    is_complete = max(map(len, (by_id, by_file, by_package))) < most_rows
    return _with_origins(by_id), _with_origins(by_file + by_package), is_complete


def _with_origins(rows: list[Any]) -> list[tuple[str, FileOrigin]]:
    return [(build_id, origin_of_row(origin)) for build_id, *origin in rows]
