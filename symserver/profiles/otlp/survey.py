"""The first of a request's two jobs in a worker: it finds the addresses that are worth asking for.

The worker is free again while the server looks them up, which may take until the deadline.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from indexer.base.workers.allocation import keep_freed_memory
from symserver.profiles.otlp.check import parse_request
from symserver.profiles.otlp.conventions import SentDictionary, SentMapping
from symserver.profiles.otlp.locations import UnnamedLocations
from symserver.wire.request import MOST_MODULES


class SoughtAddresses(NamedTuple):
    """Both columns have 8 bytes for each location."""

    mapping: SentMapping
    addresses: bytes
    locations: bytes  # their places in the location table

    @property
    def size(self) -> int:
        return len(self.addresses) // 8


def survey(body: bytes, max_addresses: int) -> tuple[list[SoughtAddresses], Counter[str]]:
    """Also counts the other locations, by the reason why they are left as they are."""
    keep_freed_memory()
    dictionary = SentDictionary(parse_request(body).dictionary)
    unnamed = UnnamedLocations(body, dictionary.foreign_frame_types())
    left = Counter(
        already_named=unnamed.already_named, kernel=unnamed.kernel, not_native=unnamed.not_native
    )
    groups = defaultdict[Hashable, list[SoughtAddresses]](list)
    for index, found in unnamed.by_mapping.items():
        mapping = dictionary.mapping(index)
        if mapping.is_bounded:
            left["outside_mapping"] += found.keep_within(mapping.start, mapping.limit)
        count = found.numbers.size
        if mapping.is_kernel:
            left["kernel"] += count
        elif not mapping.build_id:
            left["no_build_id"] += count
        elif count > max_addresses or len(groups) == MOST_MODULES:
            left["too_many"] += count
        elif count:
            max_addresses -= count
            columns = (bytes(each.freeze(8).buffer) for each in (found.addresses, found.numbers))
            groups[mapping.lookup_key].append(SoughtAddresses(mapping, *columns))
    return list(map(_joined, groups.values())), left


def _joined(group: list[SoughtAddresses]) -> SoughtAddresses:
    mappings, addresses, locations = zip(*group, strict=True)
    return SoughtAddresses(mappings[0], b"".join(addresses), b"".join(locations))
