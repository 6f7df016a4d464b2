"""The answer of `GET /builds`."""

import msgspec


class NamedBuild(msgspec.Struct, frozen=True, omit_defaults=True):
    """`exact` says that the whole path matches, and not only the file's name."""

    build_id: str
    file: str
    exact: bool
    archive: str | None = None


class NamedBuilds(msgspec.Struct, frozen=True):
    builds: list[NamedBuild]
