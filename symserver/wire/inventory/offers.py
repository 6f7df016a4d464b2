"""What repositories offer, as several routes show it."""

from typing import Annotated

import msgspec

from symserver.wire.errors import ErrorBody

LONGEST_NAME = 1024


class PackageOffer(msgspec.Struct, frozen=True, omit_defaults=True):
    """A package of `size` bytes that is fetched when it is needed, and may not be stored yet.

    `build_ids` has at most 20 of the builds that were asked about, if the index lists them. Only
    `GET /search` sets `was_fetched`, which stays true if retention deletes the builds again.
    """

    repository: str
    package: str
    version: str
    architecture: str
    size: int
    build_ids: list[str] = []
    was_fetched: bool = False


class NotStoredBody(ErrorBody):
    """The 404 of `GET /buildid/ID` for a build that a download or a lookup would fetch."""

    offered: list[PackageOffer]


class ReleaseRequest(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`file` is a module's path or name, or a package's name. With `release`, which is a version or
    a package with its version, the package that has the file is fetched."""

    file: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]
    release: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)] | None = None


class ReleaseAnswer(msgspec.Struct, frozen=True, omit_defaults=True):
    """`fetched` is the package of that release that has the file, and is now stored. Without one,
    `offered` lists packages whose names suggest that they have the file, and `error` says why there
    may be others."""

    fetched: PackageOffer | None = None
    offered: list[PackageOffer] = []
    error: str | None = None
