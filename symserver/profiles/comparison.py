"""Decides whether two profiles can be compared, and brings their values to one scale."""

import re
from collections.abc import Sequence

from symserver.profiles.model import SAMPLES, ChoiceError, FlagAdvice, Measure, Profile
from symserver.profiles.weights import period_index

# Each of these shows where a processor spends its time, so their shares can be compared.
_PROCESSOR_TIME = {"cpu", "cpu-clock", "task-clock", "cycles", "cpu-cycles", "ref-cycles"}
_UNSTATED = {SAMPLES.name, "events"}
# This leaves out perf's modifiers and type of core, and the endings that perf_to_profile adds.
_EVENT = re.compile(
    r"(?:(?:cpu|armv|apple)\w*/)?(.*?)(?:[:/][ukhpPGHISDWe]*){0,3}(?:_event|_sample)?", re.DOTALL
)
_LONGEST_EVENT = 200


def check_comparable(base: Profile, new: Profile) -> list[str]:
    """Returns notes on what was compared."""
    old_measure, new_measure = _sampled(base), _sampled(new)
    events = {_event(old_measure), _event(new_measure)}
    is_same = len(events) == 1 and old_measure.unit == new_measure.unit
    if not is_same and not events <= _PROCESSOR_TIME | _UNSTATED:
        cause = (
            f"it measures {_describe(new_measure)}, but the base measures"
            f" {_describe(old_measure)}. If they have a measure in common, choose it"
        )
        raise ChoiceError(FlagAdvice.of(f"{cause} with --event.", f"{cause} as the event."))
    notes = [
        f"compared shares of {_total(new, 'it')} with shares of the base's"
        f" {_total(base, 'the base')}"
    ]
    if old_measure != new_measure:
        notes.append(
            f"the base sampled {old_measure.name} and this profile {new_measure.name},"
            " which may explain some of the change"
        )
    return notes


def _sampled(profile: Profile) -> Measure:
    """What the shown values are of. A count of samples is one of whatever set the samples off."""
    shown = profile.measures[profile.shown]
    if shown != SAMPLES:
        return shown
    if (index := period_index(profile)) is not None:
        return profile.measures[index]
    if profile.period and profile.period[0].name:
        return profile.period[0]
    return shown


def _event(measure: Measure) -> str:
    match = len(measure.name) < _LONGEST_EVENT and _EVENT.fullmatch(measure.name)
    return match[1] if match else measure.name


def _describe(measure: Measure) -> str:
    return f"{measure.name} ({measure.unit})" if measure.unit else measure.name


def _total(profile: Profile, subject: str) -> str:
    values = [each[profile.shown] for each in profile.stacks.values()]
    measure = profile.measures[profile.shown]
    if min(values, default=0) < 0:
        raise ChoiceError(f"{subject} has negative values, so it is a comparison already")
    if not any(values):
        raise ChoiceError(f"{subject} has no {measure.name} to compare")
    return f"{sum(values):,} {measure.label}"


def scaled(values: Sequence[int], total: int) -> list[int]:
    """Scales the values to whole numbers that add up to `total`.

    Those with the largest remainders are rounded up. Rounding each by itself would lose or inflate
    a long tail of small values.
    """
    whole = sum(values)
    if not whole:
        return list(values)
    parts = [divmod(value * total, whole) for value in values]
    results = [quotient for quotient, _ in parts]
    by_remainder = sorted(range(len(parts)), key=lambda index: -parts[index][1])
    for index in by_remainder[: total - sum(results)]:
        results[index] += 1
    return results
