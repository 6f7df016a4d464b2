"""Weighs the load biases at which bare addresses follow calls, against what chance would give."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from indexer.base.text import path_text
from indexer.tables.probes.model import PAGE_SIZE, BiasSearch, LoadBias

# A bias is not taken if a wrong one would fit as well more often than this.
_GREATEST_CHANCE = 1 / 200
# Above this it is taken only as thin evidence.
_NEGLIGIBLE_CHANCE = 1 / 100_000
# In a small build few places are tried, so the count of calls is blended with a usual one.
_USUAL_CALL_SHARE, _USUAL_WEIGHT = 1 / 25, 50
_TRAMPOLINES_PER_PAGE = PAGE_SIZE // 16  # the places where one can start, since they are aligned
_CLEAR_OF_FIXED_PROGRAM = 16 << 20  # libraries are loaded far from it


class BareAddress(NamedTuple):
    address: int
    expects_call: bool  # it is printed as a return address, although a signal may have put it there
    previous: int | None = None  # the address of the next frame inwards in its stack


class Fit(NamedTuple):
    """How one build at one bias explains a report. The sets hold run-time addresses."""

    module: str
    bias: int
    in_code: frozenset[int]
    after_calls: frozenset[int]
    trampolines: frozenset[int]
    misfits: frozenset[int]  # they follow no call, and no signal can account for that
    chance: float  # how many biases would fit as well by accident, in all that were tried
    is_movable: bool

    @property
    def support(self) -> int:
        return len(self.after_calls) + len(self.trampolines)

    @property
    def is_thin(self) -> bool:
        return self.is_movable and self.chance > _NEGLIGIBLE_CHANCE

    @property
    def is_beyond_chance(self) -> bool:
        """A program that cannot move has no bias to prove."""
        return self.chance <= _GREATEST_CHANCE or not self.is_movable

    def spans(self, address: int) -> bool:
        return min(self.in_code) <= address <= max(self.in_code)


class Searched(NamedTuple):
    module: str
    search: BiasSearch


class Choice(NamedTuple):
    fits: list[Fit]  # at most one for each module
    why_no_more: str | None  # None if no bias came near to fitting


def choose_biases(searches: Sequence[Searched], addresses: Sequence[BareAddress]) -> Choice:
    """The positions in the searches' results are those of `addresses`."""
    fits = sorted(_weigh(searches, addresses), key=lambda f: (-f.support, len(f.misfits), f.chance))
    taken, doubts = [], []
    while fits:
        best, *others = fits
        if doubt := _doubt_about(best, others):
            doubts.append(doubt)
        else:
            taken.append(best)
        # Whatever explains these addresses less well is no better for the best being doubtful.
        fits = [f for f in others if f.module != best.module and not f.in_code & best.in_code]
    return Choice(taken, doubts[0] if doubts else None)


def _doubt_about(best: Fit, others: Sequence[Fit]) -> str | None:
    name = path_text(best.module)
    if not best.is_beyond_chance:
        return f"too few follow calls in {name} to tell its load bias from chance"
    if best.misfits:
        return (
            f"at the best load bias some follow no call in {name},"
            " so the release that ran is not stored"
        )
    for other in others:
        is_elsewhere = (other.module, other.bias) != (best.module, best.bias)
        is_rival = other.module == best.module or other.in_code & best.in_code
        if is_elsewhere and is_rival and other.support == best.support and not other.misfits:
            return f"they fit {name}, but as well at another load bias or in another module"
    return None


def _weigh(searches: Sequence[Searched], addresses: Sequence[BareAddress]) -> Iterator[Fit]:
    pages_tried = sum(each.search.code_pages for each in searches)
    for searched in searches:
        for bias in searched.search.biases:
            if bias.in_code:
                yield _fit(searched, bias, addresses, pages_tried)


def _fit(
    searched: Searched, bias: LoadBias, addresses: Sequence[BareAddress], pages_tried: int
) -> Fit:
    search = searched.search
    inside = [addresses[n] for n in bias.in_code]
    in_code = frozenset(each.address for each in inside)
    trampolines = frozenset(addresses[n].address for n in bias.trampolines)
    calls = frozenset(addresses[n].address for n in bias.after_calls if addresses[n].expects_call)
    calls -= trampolines
    # With a hint, the instructions could not be read, and so no address speaks against the build.
    expected = [] if search.hint else [each for each in inside if each.expects_call]
    odd = [each for each in expected if each.address not in calls | trampolines]
    # The frame before an interrupted one is the trampoline, which may be in an unknown module.
    interrupted = frozenset(
        each.address
        for each in odd
        if each.previous in trampolines or (each.previous and each.previous not in in_code)
    )
    # An address just outside the code cannot be another module's: the code that ran was longer.
    margin = PAGE_SIZE if search.is_position_independent else _CLEAR_OF_FIXED_PROGRAM
    near = range(min(in_code) - margin, max(in_code) + margin)
    outside = {each.address for each in addresses if each.expects_call and each.address in near}
    chance = _call_share(search) ** len(calls)
    if trampolines:
        chance /= _TRAMPOLINES_PER_PAGE * max(search.code_pages, 1)
    if search.is_position_independent:
        chance *= pages_tried * _runs_of_neighbours(addresses, in_code, search.code_pages)
    return Fit(
        *(searched.module, bias.bias, in_code, calls, trampolines),
        misfits=frozenset(each.address for each in odd).difference(interrupted)
        | (outside - in_code),
        chance=chance,
        is_movable=bool(search.is_position_independent),
    )


def _call_share(search: BiasSearch) -> float:
    """How likely an address that is put anywhere in the build's code is to follow a call."""
    usual = _USUAL_CALL_SHARE * _USUAL_WEIGHT
    return (search.stray_calls + usual) / (search.stray_places + _USUAL_WEIGHT)


def _runs_of_neighbours(
    addresses: Sequence[BareAddress], in_code: frozenset[int], code_pages: int
) -> int:
    """Counts the sets of as many addresses that some bias could have put in the code instead."""
    ordered = sorted({each.address for each in addresses})
    runs = zip(ordered, ordered[len(in_code) - 1 :], strict=False)
    return max(sum(last - first <= code_pages * PAGE_SIZE for first, last in runs), 1)
