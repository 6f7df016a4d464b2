"""The answer of `POST /profile?details=true`."""

from typing import Literal, TypeAlias

import msgspec

from symserver.wire.identification import IdentifiedModule

Weight: TypeAlias = Literal["samples", "period"]


class UnresolvedAddresses(msgspec.Struct):
    """The distinct addresses of one module that have no name for one reason."""

    module: str
    count: int
    reason: str


class ProfileDetails(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What was counted in one profile, and what else could be. No text names a flag of ours."""

    event: str
    events: list[str]  # each can be given as `event`
    weight: Weight | None = None  # set for perf's recordings, which can be weighed either way
    modules: list[IdentifiedModule]
    unresolved: list[UnresolvedAddresses]
    notes: list[str]


class ProfileResponse(msgspec.Struct, kw_only=True, omit_defaults=True):
    """It has either the `output`, or `no_output` with why these events cannot give any."""

    output: str | None = None
    no_output: str | None = None
    profile: ProfileDetails
    base: ProfileDetails | None = None
    comparison: list[str] = []  # notes on what was compared
