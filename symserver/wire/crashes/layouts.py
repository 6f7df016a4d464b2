"""`POST /layouts`, which tells a client how to read variables from memory that only it has.

The layouts themselves are in `indexer.dwarf.variables.layouts`.
"""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from indexer.dwarf.variables.layouts import BuildLayouts, TypeId
from symserver.wire.errors import RequestError

# One HTTP request may have this many addresses and types in all.
# A `SymbolProvider` splits a larger one by itself.
MOST_ITEMS = 2000
OTHER_REVISION = "The build's stored files have changed since the earlier answer. Ask again."


class LayoutQuery(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """`addresses` are in the ELF file. For a caller's frame, give the return address minus 1.

    `types` are ids from an earlier answer, whose `revision` must come with them.
    """

    build_id: str
    addresses: Sequence[int] = ()
    types: Sequence[TypeId] = ()
    revision: str | None = None

    def unanswered(self, reason: str, hint: str) -> BuildLayouts:
        return BuildLayouts.unknown(len(self.addresses), reason, hint)

    @property
    def size(self) -> int:
        return len(self.addresses) + len(self.types)

    def parts(self, most: int) -> list["LayoutQuery"]:
        """Smaller queries, of which there is at least one. `join` takes their answers."""
        count = len(self.addresses)
        return [
            replace(
                self,
                addresses=self.addresses[at : at + most],
                types=self.types[max(at - count, 0) : max(at + most - count, 0)],
            )
            for at in range(0, self.size or 1, most)
        ]

    def join(self, answers: Sequence[BuildLayouts]) -> BuildLayouts:
        for each in answers:
            if each.reason:
                return self.unanswered(each.reason, each.hint or "")
        if len({each.revision for each in answers}) > 1:
            return self.unanswered("other_revision", OTHER_REVISION)
        addresses = tuple(address for each in answers for address in each.addresses)
        types = {key: layout for each in answers for key, layout in each.types.items()}
        return BuildLayouts(addresses, types, answers[0].revision)


class LayoutRequest(msgspec.Struct, forbid_unknown_fields=True):
    builds: Sequence[LayoutQuery]

    @property
    def size(self) -> int:
        return sum(query.size or 1 for query in self.builds)

    def check_size(self) -> None:
        if self.size > MOST_ITEMS:
            message = f"builds: {self.size} addresses and types, and the limit is {MOST_ITEMS}"
            raise RequestError(message, "too_large")

    def unanswered(self, reason: str, hint: str) -> list[BuildLayouts]:
        return [query.unanswered(reason, hint) for query in self.builds]


class LayoutResponse(msgspec.Struct):
    builds: list[BuildLayouts]
