"""The bodies of `PUT /upload/NAME` and `POST /uploads/missing`."""

from typing import Annotated

import msgspec

LONGEST_NAME = 255
MOST_DIGESTS = 10_000

Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
LayerDigest = Annotated[str, msgspec.Meta(max_length=200)]


class Uploaded(msgspec.Struct, omit_defaults=True):
    """`conflicts` lists those of the ids that are claimed by files of different builds."""

    build_ids: list[str]
    files: int
    files_added: int
    sources: int
    conflicts: list[str]
    left_out: str | None = None  # the members that could not be read, and why
    content_ids: list[str] = []  # of the files that have no build-id


class MissingQuery(msgspec.Struct, omit_defaults=True):
    sha256: Annotated[list[Digest], msgspec.Meta(max_length=MOST_DIGESTS)]
    # The digests of layers of container images, as `sha256:HEX`.
    layers: Annotated[list[LayerDigest], msgspec.Meta(max_length=MOST_DIGESTS)] = []


class Missing(msgspec.Struct, omit_defaults=True):
    missing: list[str]
    max_upload_size: int
    stored_layers: list[str] = []  # an uploaded OCI archive may leave these out
