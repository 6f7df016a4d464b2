"""One line of the speed table: our costs beside a peer's."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.processes import Cost
from benchmarks.report import Row, duration, ratio, size, verdict


class Target(NamedTuple):
    """The largest ratios of ours to the peer's."""

    must: float
    aim: float
    memory: float | None = None


def typical(costs: Iterable[Cost]) -> Cost:
    """The median time, and the highest peak of memory."""
    seconds, memory = zip(*costs, strict=True)
    return Cost(statistics.median(seconds), max(memory))


def compare(work: str, ours: list[Cost], peer: str, theirs: list[Cost], target: Target) -> Row:
    our, their = typical(ours), typical(theirs)
    times = ratio(our.seconds, their.seconds)
    must = f"{target.must} {verdict(times.value <= target.must)}"
    if target.memory is not None:
        must += f"; memory {target.memory} {verdict(our.memory <= target.memory * their.memory)}"
    return {
        "Work": work,
        "Ours": duration(our.seconds),
        "Our memory": size(our.memory),
        "Peer": peer,
        "Peer's": duration(their.seconds),
        "Peer's memory": size(their.memory),
        "Ratio": times,
        "Must": must,
        "Aim": f"{target.aim} {verdict(times.value <= target.aim)}",
    }
