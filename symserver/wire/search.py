"""The answer of `GET /search`."""

import msgspec

LONGEST_QUERY = 1024


class FoundBuild(msgspec.Struct, kw_only=True, omit_defaults=True):
    """`file` is one place where it was found: a path, or a member of `archive`."""

    build_id: str
    file: str
    archive: str | None = None
    mtime: int
    has_dwarf: bool
    has_executable: bool


class Found(msgspec.Struct):
    """`complete` is false if there may be more, which a narrower search would show."""

    builds: list[FoundBuild]
    complete: bool
