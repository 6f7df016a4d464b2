"""Finds builds by the name of a file, for crash text that has no build-id."""

import os
import re

from indexer.store.catalog import origin_of_row
from indexer.store.database import Reader
from indexer.store.records import Origin

_MOST_ROWS = 1000
# What may follow the name that a trace has: a library's version, or a suffix of modules or debug
# files.
_SUFFIX = re.compile(rb"(?:(?:\.\d+)*|\.ko(?:\.xz|\.zst|\.gz)?)(?:\.debug|\.dbg)?")
_KERNEL_SUFFIX = re.compile(rb"-\d.*")


async def builds_named(database: Reader, path: str) -> list[tuple[str, Origin]]:
    """Each build-id with an origin of that name, the newest first."""
    name = os.path.basename(os.fsencode(path))
    found = []
    # The kernel spells a module's dashes as underscores.
    for stem in dict.fromkeys([name, name.replace(b"_", b"-")] if name else []):
        rows = await database.fetch(
            "SELECT f.build_id, o.name, o.path, o.member, o.mtime"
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
                found.append((build_id, origin_of_row(*origin)))
    return found
