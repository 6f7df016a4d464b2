"""The request and the answer of `POST /fetch`."""

from enum import StrEnum
from typing import Annotated

import msgspec

from symserver.wire.inventory.holdings import Holdings

MOST_FETCHED_BUILDS = 1000


class WantedBuild(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """`package`, `version` and `architecture` name the installed package that has the executable.
    They find its debug package in a repository whose index lists no build-ids."""

    build_id: str
    package: str | None = None
    version: str | None = None
    architecture: str | None = None


class FetchRequest(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """With `dry_run`, nothing is downloaded, and retention counts no use of the builds. With
    `holdings`, each stored build also gets what `GET /buildid/ID` says about its files."""

    builds: Annotated[list[WantedBuild], msgspec.Meta(max_length=MOST_FETCHED_BUILDS)]
    dry_run: bool = False
    holdings: bool = False


class FileState(StrEnum):
    STORED = "stored"
    OFFERED = "offered"
    ABSENT = "absent"
    FAILED = "failed"


class FileAvailability(msgspec.Struct, omit_defaults=True):
    """A file is offered either by an `upstream`, or by a `repository` in a `package` of `size`
    bytes. `reason` says why it failed, or why one that is absent may yet be fetched."""

    state: FileState
    repository: str | None = None
    package: str | None = None
    version: str | None = None
    size: int | None = None
    upstream: str | None = None
    reason: str | None = None


class BuildAvailability(msgspec.Struct, omit_defaults=True):
    build_id: str
    debuginfo: FileAvailability
    executable: FileAvailability
    holdings: Holdings | None = None


class FetchResponse(msgspec.Struct):
    """`builds` is in the order of the request."""

    builds: list[BuildAvailability]
