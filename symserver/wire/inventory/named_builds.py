"""The answer of `GET /builds`."""

import msgspec


class NamedBuild(msgspec.Struct, frozen=True, omit_defaults=True):
    """`exact` says that the whole path matches, and not only the file's name.

    A server of the first release gives none of the fields after `archive`.
    """

    build_id: str
    file: str
    exact: bool
    archive: str | None = None
    package: str | None = None  # its name and version, as the package that held the file states
    version: str | None = None
    mtime: int | None = None  # the file's own time, in seconds since 1970
    has_executable: bool | None = None
    images: tuple[str, ...] = ()  # every container image that has the build, as NAME:TAG
    # For a file with no build-id: the file offset and size of each executable mapping that loading
    # it may make, and the content id of a listed file with the same code and more symbols.
    code_mappings: tuple[tuple[int, int], ...] = ()
    stripped_from: str | None = None


class NamedBuilds(msgspec.Struct, frozen=True):
    builds: list[NamedBuild]
