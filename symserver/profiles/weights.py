"""Chooses between counting a profile's samples and adding up their periods.

A sample's period is the number of events that it stands for. `perf record -F` keeps changing it to
hold the rate of samples steady, so a count of samples can be far from a count of events.
"""

from symserver.profiles.model import SAMPLES, ChoiceError, FlagAdvice, Profile
from symserver.wire.profiles import Weight


def period_index(profile: Profile) -> int | None:
    """Finds the measure that sums the periods, in a profile that also counts its samples."""
    if SAMPLES not in profile.measures:
        return None
    others = [index for index, each in enumerate(profile.measures) if each != SAMPLES]
    if profile.period and profile.period[0].name:
        others = [index for index in others if profile.measures[index] == profile.period[0]]
    if len(others) != 1:
        return None
    # A measure that is there without samples, as OpenTelemetry's time off the processor is, comes
    # from another event.
    samples, periods = profile.measures.index(SAMPLES), others[0]
    counts = [values[samples] for values in profile.stacks.values() if values[periods]]
    return periods if counts and all(counts) else None


def choose_weight(
    profile: Profile, wanted: Weight | None, event: str | None, *, prefers_period: bool
) -> None:
    """Sets `profile.shown`. `prefers_period` decides when the user has not, and periods differ."""
    periods = period_index(profile)
    if wanted:
        samples = profile.measures.index(SAMPLES) if SAMPLES in profile.measures else None
        _show(profile, samples if wanted == "samples" else periods, wanted, event)
        return
    if periods is None or event == SAMPLES.name or profile.measures[profile.shown] != SAMPLES:
        return
    if not _periods_differ(profile, profile.shown, periods):
        return
    differ = f"the samples stand for different amounts of {profile.measures[periods].name}"
    if prefers_period:
        profile.shown = periods
        done, otherwise = f"weighed by period, since {differ}", "--weight samples counts them"
    else:
        done, otherwise = f"counted samples, though {differ}", "--weight period weighs them"
    profile.notes.append(FlagAdvice.of(f"{done}; {otherwise}", done))


def _show(profile: Profile, index: int | None, wanted: Weight, event: str | None) -> None:
    if index is None:
        names = ", ".join(measure.name for measure in profile.measures)
        lacking = "count of samples" if wanted == "samples" else "periods"
        cause = f"the profile has no {lacking}, only {names}"
        raise ChoiceError(FlagAdvice.of(f"--weight {wanted}: {cause}", cause))
    if index != profile.shown and event == profile.measures[profile.shown].name:
        conflict = "ask for different measures"
        raise ChoiceError(
            FlagAdvice.of(
                f"--weight {wanted} and --event {event} {conflict}",
                f"counting by {wanted} and the event {event} {conflict}",
            )
        )
    profile.shown = index
    if wanted == "period" and all(len(set(values)) == 1 for values in profile.stacks.values()):
        profile.notes.append("every period is 1, or the input leaves the periods out")


def _periods_differ(profile: Profile, samples: int, periods: int) -> bool:
    """Compares the stacks' mean periods: if those are equal, both weights give the same shares."""
    all_samples = sum(values[samples] for values in profile.stacks.values())
    all_periods = sum(values[periods] for values in profile.stacks.values())
    return any(
        values[periods] * all_samples != values[samples] * all_periods
        for values in profile.stacks.values()
    )
