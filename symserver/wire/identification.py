"""How the builds of an input's modules were identified, as JSON answers show it."""

from typing import Literal, TypeAlias

import msgspec

from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.inventory.offers import PackageOffer

IdentificationStatus: TypeAlias = Literal[
    "stated", "named", "proven", "guessed", "ambiguous", "ruled_out", "unknown"
]


class RuledOutBuild(msgspec.Struct, frozen=True):
    build: NamedBuild
    reason: str


class BuildEvidence(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one report shows about one module. Each count is of distinct addresses."""

    addresses: int
    fitting: int  # they passed a check, in every build that is left
    misfitting: int  # they failed one, as an odd frame may even in the right build
    builds_checked: int
    ruled_out: list[RuledOutBuild] = []  # only the newest few
    unchecked: str | None = None  # why some checks could not be made


class BuildOutcome(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What was concluded about one module. Reports that led to the same conclusion share it.

    The input `stated` the build, the request `named` it, or the addresses left one build (`proven`
    or `guessed`), several (`ambiguous`) or none (`ruled_out`). With no candidate it is `unknown`.
    """

    status: IdentificationStatus
    build_ids: list[str]  # those that are left, newest first
    evidence: BuildEvidence | None = None  # that of the first of the reports
    contradiction: str | None = None  # how the input contradicts a build that was named
    placed_by: int | None = None  # set if only so few bare addresses show where it was loaded
    unavailable: str | None = None  # why nothing could be looked up in the build
    guessed_frames: int = 0  # how many frames are marked `build_guessed`
    reports: list[int] = []  # in crash text: for each report, the input line of its first frame


class IdentifiedModule(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A module of the input, with the builds that could be named for it."""

    module: str
    outcomes: list[BuildOutcome]
    stored: list[NamedBuild]  # every build with that file name, newest first
    offered: list[PackageOffer] = []  # listed if no stored build fits
