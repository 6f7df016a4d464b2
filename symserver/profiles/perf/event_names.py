"""Chooses which of a recording's events are counted, by their names.

A processor with several types of core has a PMU for each type, and perf records one event once on
each, as `cpu_core/cycles/` and `cpu_atom/cycles/`. Those are counted together.
"""

import re
from collections import Counter
from typing import NamedTuple

from symserver.profiles import model

_CORE_PMU = r"cpu_(?:core|atom|lowpower)|armv[789]_\w+|apple_[a-z]+_pmu"
# The modifiers follow the closing slash, or a colon before it, depending on perf's version.
_ON_A_CORE_TYPE = re.compile(rf"({_CORE_PMU})/([^/:]+)(?::(\w+))?/:?(\w*)")
# One number may mean different events on two types of core.
_RAW_CODE = re.compile(r"(?:^|,)(?:r(?:0x)?[0-9a-fA-F]+(?:,|$)|(?:event|config)=)")


class _Name(NamedTuple):
    pmu: str  # empty unless the event is one that other types of core may also count
    event: str  # with its modifiers, as in `cycles:u`


def _split(name: str) -> _Name:
    match = _ON_A_CORE_TYPE.fullmatch(name)
    if not match or _RAW_CODE.search(match[2]):
        return _Name("", name)
    pmu, event, inner, outer = match.groups("")
    modifiers = inner or outer
    return _Name(pmu, f"{event}:{modifiers}" if modifiers else event)


def _is_wanted(name: str, wanted: str) -> bool:
    """`cycles` asks for every type of core, and `cpu_atom` or `cpu_atom/cycles/` for one."""
    ours, asked = _split(name), _split(wanted)
    if model.is_event(name, wanted):
        return True
    if not ours.pmu or asked.pmu not in ("", ours.pmu):
        return False
    return model.is_event(ours.event, asked.event) or ours.event.startswith(f"{asked.event},")


def _are_one_event(first: str, second: str) -> bool:
    one, other = _split(first), _split(second)
    return one.event == other.event and bool(one.pmu) == bool(other.pmu)


class EventChoice:
    """Chooses the first event that `--event` allows, and the same event on other types of core."""

    def __init__(self, wanted: str | None) -> None:
        self._wanted = wanted
        self._verdicts: dict[str, bool] = {}
        self.chosen: list[str] = []

    def accepts(self, name: str) -> bool:
        """Whether the samples of this event count. It is cheap enough to call for each sample."""
        if name not in self._verdicts:
            is_chosen = not self.chosen or _are_one_event(self.chosen[0], name)
            self._verdicts[name] = is_chosen and self._allows(name)
            if self._verdicts[name]:
                self.chosen.append(name)
        return self._verdicts[name]

    def describe(self, profile: model.Profile) -> None:
        """Sets the profile's measures and notes. Raises ChoiceError if no event was accepted."""
        if not self.chosen:
            raise model.no_such_event(self._wanted or "any event", list(self._verdicts))
        shown = self.chosen[0]
        if len(self.chosen) > 1:
            shown = _split(shown).event
            together = f"{shown} is counted on all types of core together"
            note = f"{together}; --event chooses one of them: {', '.join(self.chosen)}"
            profile.notes.append(model.FlagAdvice.of(note, together))
        profile.measures = model.perf_measures(shown)
        others = [n for n, is_chosen in self._verdicts.items() if not is_chosen and self._allows(n)]
        if shown != self._wanted:
            profile.notes += model.other_events_note(shown, others)
        on_core_types = Counter(name.event for name in map(_split, self._verdicts) if name.pmu)
        on_several = [event for event, count in on_core_types.items() if count > 1]
        profile.perf_events = [*on_several, *self._verdicts]

    def _allows(self, name: str) -> bool:
        return not self._wanted or _is_wanted(name, self._wanted)
