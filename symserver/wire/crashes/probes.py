"""`POST /builds/check` and `POST /builds/biases`, which help to tell which build printed a report.

The probes and findings themselves are in `indexer.tables.probes.model`.
"""

from collections.abc import Sequence

import msgspec

from indexer.tables.probes.model import BiasSearch, BuildFindings, Probe
from symserver.wire.errors import RequestError

# One HTTP request may have this many builds, probes, and pairs of the two. A `SymbolProvider`
# splits a larger check by itself.
MOST_BUILDS, MOST_PROBES, MOST_PAIRS = 1000, 2000, 200_000
LONGEST_SYMBOL = 2000
MOST_BARE_ADDRESSES, MOST_SEARCHED_BUILDS = 256, 64


class CheckRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Each of `reports` lists the positions of the probes that one process printed.

    They only save work. A build that plainly fails a report is spared the costly checks of its
    probes, whose findings stay None. Without `reports`, all the probes are of one.
    """

    build_ids: Sequence[str]
    probes: Sequence[Probe]
    reports: Sequence[Sequence[int]] = ()

    def check_size(self) -> None:
        sizes = {
            "build_ids": (len(self.build_ids), MOST_BUILDS),
            "probes": (len(self.probes), MOST_PROBES),
            "build_ids times probes": (len(self.build_ids) * len(self.probes), MOST_PAIRS),
            "reports": (sum(len(report) or 1 for report in self.reports), MOST_PAIRS),
        }
        for field, (size, limit) in sizes.items():
            if size > limit:
                raise RequestError(
                    f"{field}: there are {size}, and the limit is {limit}", "too_large"
                )

    def unchecked(self, hint: str) -> list[BuildFindings]:
        return [BuildFindings.unchecked(len(self.probes), hint)] * len(self.build_ids)


class CheckResponse(msgspec.Struct):
    builds: list[BuildFindings]


class BiasRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Run-time addresses of one process, at most MOST_BARE_ADDRESSES, and most of them returns.

    Any may belong to other modules. `is_stepped_back` is as in a `Probe`, and holds for all.
    """

    build_ids: Sequence[str]  # at most MOST_SEARCHED_BUILDS
    addresses: Sequence[int]
    is_stepped_back: bool = False

    def unsearched(self, hint: str) -> list[BiasSearch]:
        return [BiasSearch(hint=hint)] * len(self.build_ids)


class BiasResponse(msgspec.Struct):
    builds: list[BiasSearch]
