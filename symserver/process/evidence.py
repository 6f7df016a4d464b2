"""Tests a build against what the input says: offsets from symbols."""

from collections.abc import Iterable, Mapping

from symserver.process.model import Observation


def is_another_build(evidence: Iterable[Observation], found: Mapping[int, tuple[str, int]]) -> bool:
    """Whether functions start elsewhere in the build than the input's `name+offset` says.

    `found` has, by address, the function and the offset from its symbol that the build gives.
    """
    agreements = [
        stated[1] == ours[1]
        for seen in evidence
        if (stated := seen.stated_name) and stated[1] >= 0 and (ours := found.get(seen.offset))
        if "@plt" not in stated[0] + ours[0]
    ]
    # perf also counts from labels inside functions, so a few differ even in the right build.
    return agreements.count(False) * 10 > len(agreements)
