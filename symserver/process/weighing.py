"""Turns what was found in one candidate build into a verdict, and compares the verdicts.

docs/reference/crashes/identification.md explains the rules. Evidence is weighed by its chance of
passing in a wrong build. A weight is that chance's negative decimal logarithm, so weights add up.
"""

import functools
import math
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from indexer.tables.probes.model import Finding
from symserver.process.model import Doubt, Observation

_X86_CALL = -math.log10(0.02)  # 1.3% of addresses follow a call on x86-64, and 1.7% on i386
_AARCH64_CALL = -math.log10(0.085)
_KNOWN_CODE = 3.0  # the very instructions of a trampoline
_PLACE_IN_PAGE = -math.log10(16 / 4096)  # functions are aligned to 16 bytes
_SYMBOL_SIZE = _SYMBOL_START = 1.0  # most functions are unchanged in the next release
# These two are just past the weights of one and of two calls on x86.
_PROOF = -math.log10(0.018)
_DECISIVE = 3.0
_UNMOVED = -math.log10(0.05)
_UNLIKELY_RUN = 0.01

_NO_CALL = "a return address follows no call"
_FAILURES = {
    "in_code": "an address lies outside its code",
    "has_symbol": "it lacks a symbol that the input names",
    "fits_symbol": "a symbol has another size",
    "fits_run_time_address": "a symbol lies elsewhere in its page",
    "fits_stated_name": "a function starts elsewhere",
    "follows_call": _NO_CALL,
}
_place = attrgetter("place")


class Verdict(NamedTuple):
    """How one build fares against the distinct addresses of one report."""

    ruled_out: str | None  # why it cannot be the build
    weights: tuple[float, ...] = ()  # of each check that it passed, the lightest first
    fits: int = 0  # the addresses that passed a check
    misfits: tuple[Observation, ...] = ()  # those that failed one, and have no known excuse
    # Code that is added or removed moves all that lies above it. An address that fits therefore
    # vouches for the lower ones, and this is the highest that fits.
    vouched_up_to: int = -1
    # The same, counting only addresses that are unlikely to have moved and yet fit by chance.
    proven_up_to: int = -1
    not_returns: frozenset[Observation] = frozenset()  # printed as returns, but follow no call
    failure: str | None = None  # the check that the first misfit failed

    @property
    def weight(self) -> float:
        return sum(self.weights)

    def proves(self, rivals: int) -> bool:
        """Whether it is unlikely that any of so many wrong builds would have passed as well.

        The lightest check does not count: releases share code, so some frame passes in them all.
        """
        is_clean = all(each.doubt == Doubt.MAYBE_GARBAGE for each in self.misfits)
        return is_clean and sum(self.weights[1:]) >= _PROOF + math.log10(rivals)


class _Checked(msgspec.Struct, gc=False):
    place: int
    weight: float  # 0 for a misfit
    seen: Observation


class _Outcome(msgspec.Struct, frozen=True):
    """What one finding counts for, wherever its address lies."""

    is_no_return: bool
    weights: Sequence[float] = ()
    weight: float = 0  # their sum
    failure: str | None = None  # unless it is excused
    refutes: bool = False


def weigh(evidence: Sequence[Observation], findings: Sequence[Finding]) -> Verdict:
    call = _AARCH64_CALL if _may_be_aarch64(evidence) else _X86_CALL
    weights: list[float] = []
    checked, not_returns, failure = [], [], None
    is_refuted = False
    for seen, found in zip(evidence, findings, strict=True):
        place = seen.offset + (found.symbol_addresses[0] if found.symbol_addresses else 0)
        has_size = seen.size is not None
        outcome = _outcome(found, call, seen.is_return, seen.is_stepped_back, seen.doubt, has_size)
        if outcome.is_no_return:
            not_returns.append(seen)
        if outcome.weights or outcome.failure:
            weights += outcome.weights
            checked.append(_Checked(place, outcome.weight, seen))
            failure = outcome.failure if outcome.refutes else failure or outcome.failure
            is_refuted = is_refuted or outcome.refutes
    fitting = [each.place for each in checked if each.weight]
    is_refuted = is_refuted or (failure is not None and not _are_tolerable(checked))
    return Verdict(
        failure if is_refuted else None,
        tuple(sorted(weights)),
        len(fitting),
        tuple(each.seen for each in checked if not each.weight),
        max(fitting, default=-1),
        _proven_up_to(checked),
        frozenset(not_returns),
        failure,
    )


def survivors(verdicts: Sequence[Verdict]) -> list[int]:
    """The positions of the builds that are neither ruled out nor far less likely than another."""
    viable = {n: verdict for n, verdict in enumerate(verdicts) if not verdict.ruled_out}
    if not viable:
        return []
    best = max(viable.values(), key=lambda each: (each.fits, -len(each.misfits), each.weight))
    is_proven = best.proves(1)
    return [
        n
        for n, each in viable.items()
        if len(each.misfits) <= len(best.misfits)
        and not (is_proven and best.weight - each.weight >= _DECISIVE)
    ]


def _proven_up_to(checked: list[_Checked]) -> int:
    """If code moved below some address, every check from there upwards has passed by chance.

    One call makes that unlikely on x86. On AArch64, where calls are denser, it takes two.
    """
    weight = 0.0
    for each in sorted(checked, key=_place, reverse=True):
        weight += each.weight
        if weight >= _UNMOVED:
            return each.place
    return -1


def _may_be_aarch64(evidence: Sequence[Observation]) -> bool:
    """Its instructions all have four bytes. Some emitters step back by one byte even so."""
    return all(seen.offset % 4 in (0, 3 * seen.is_stepped_back) for seen in evidence)


class _Manner(NamedTuple):
    """Those fields of an observation that decide what its finding counts for."""

    is_return: bool
    is_stepped_back: bool
    doubt: Doubt
    has_size: bool


@functools.lru_cache(1 << 14)
def _outcome(
    found: Finding,
    call: float,
    is_return: bool,
    is_stepped_back: bool,
    doubt: Doubt,
    has_size: bool,
) -> _Outcome:
    """The frames of a long log have only a few different findings and manners among them."""
    seen = _Manner(is_return, is_stepped_back, doubt, has_size)
    if found.fits_run_time_address and not has_size:
        # Some emitters count from the nearest exported symbol, however far below that ends.
        found = replace(found, fits_symbol=None)
    is_no_return = _is_no_return(seen, found)
    if not found.is_misfit:
        weights = _weights_of(seen, found, call)
        return _Outcome(is_no_return, weights, sum(weights))
    failed = next(why for name, why in _FAILURES.items() if getattr(found, name) is False)
    if doubt == Doubt.MAYBE_MISREAD or (failed == _NO_CALL and doubt >= Doubt.LIKELY_NO_RETURN):
        return _Outcome(is_no_return)
    return _Outcome(is_no_return, failure=failed, refutes=_refutes(seen, found))


def _is_no_return(seen: _Manner, found: Finding) -> bool:
    if not seen.is_return or seen.is_stepped_back or seen.doubt == Doubt.MAYBE_MISREAD:
        return False
    return found.follows_call is False or found.is_trampoline or found.is_context_exit


def _weights_of(seen: _Manner, found: Finding, call: float) -> list[float]:
    weights = []
    if found.is_trampoline or found.is_context_exit:
        weights.append(_KNOWN_CODE)
    elif found.follows_call and seen.doubt != Doubt.NO_RETURN:
        was_tried_twice = seen.is_return and seen.is_stepped_back
        weights.append(call - math.log10(2) * was_tried_twice)
    if found.fits_run_time_address:
        weights.append(_PLACE_IN_PAGE)
    if found.fits_symbol and seen.has_size:
        weights.append(_SYMBOL_SIZE)
    if found.fits_stated_name and not weights:
        weights.append(_SYMBOL_START)
    return weights


def _refutes(seen: _Manner, found: Finding) -> bool:
    """Whether the failure is one that no unusual frame can explain."""
    if seen.doubt == Doubt.MAYBE_GARBAGE:
        return False
    if seen.has_size:  # a kernel also names code that it made as it ran, such as BPF's
        return found.fits_symbol is False
    # A crash may come of a jump into data, but no call returns there.
    is_astray = found.in_code is False and seen.is_return and seen.doubt == Doubt.NONE
    return is_astray or False in (found.has_symbol, found.fits_symbol, found.fits_run_time_address)


def _are_tolerable(checked: list[_Checked]) -> bool:
    """Whether odd frames explain the misfits better than another release does."""
    misfits = [each for each in checked if not each.weight]
    fits = len(checked) - len(misfits)
    if all(each.seen.size is not None for each in misfits):
        return fits >= len(misfits)
    if all(each.seen.doubt == Doubt.MAYBE_GARBAGE for each in misfits):
        return fits > len(misfits) and not _cluster(checked)
    if len(misfits) > 1:
        return False
    [misfit] = misfits
    if misfit.seen.doubt != Doubt.NONE or not (
        misfit.seen.is_return or misfit.seen.is_stepped_back
    ):
        return fits != 1  # a lone frame rules nothing out, but it is not answered either
    # A signal may have interrupted this frame, with the trampoline left out of the text.
    return fits > 2 and sum(c.weight for c in checked if c.place > misfit.place) >= _DECISIVE


def _cluster(checked: list[_Checked]) -> bool:
    """Whether the misfits lie together, as they do where code has moved. Garbage is scattered."""
    fails = [not each.weight for each in sorted(checked, key=_place)]
    count, total = sum(fails), len(fails)
    longest = max(len(list(run)) for is_misfit, run in groupby(fails) if is_misfit)
    if count > 1 and all(fails[-count:]):
        return True
    return total * math.comb(count, longest) / math.comb(total, longest) < _UNLIKELY_RUN
