"""A bounded mapping that stays useful when what is in use does not quite fit."""

import itertools
from collections import OrderedDict
from dataclasses import dataclass
from typing import Generic, TypeVar

from indexer.base.lru import LruCache

Key = TypeVar("Key")
Value = TypeVar("Value")

# Evicted keys are remembered until their weights add up to this many times the capacity. A cycle
# that is longer still is not recognised, but little of it could have been kept anyway.
_HISTORY = 3


@dataclass(slots=True)
class _Entry(Generic[Value]):
    value: Value
    weight: int
    used_at: int


class WorkingSet(Generic[Key, Value]):
    """Keeps entries whose weights add up to at most `capacity`, and always the newest one.

    To evict what was used longest ago is the worst choice when keys come round in a cycle that is
    a little too long, because each is evicted just before its turn. So a key that returns after an
    eviction is only a guest, if all the residents have been used since it last was. Guests are
    evicted first, which leaves the residents in place. A guest that is used becomes a resident.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.weight = 0
        self._clock = itertools.count()
        # Both are in the order of use, with the oldest first.
        self._residents: OrderedDict[Key, _Entry[Value]] = OrderedDict()
        self._guests: OrderedDict[Key, _Entry[Value]] = OrderedDict()
        self._last_use_of_evicted = LruCache[Key, int](_HISTORY * capacity)

    def get(self, key: Key) -> Value | None:
        entry = self._residents.pop(key, None) or self._guests.pop(key, None)
        if entry is None:
            return None
        self._residents[key] = entry
        entry.used_at = next(self._clock)
        return entry.value

    def add(self, key: Key, value: Value, weight: int) -> None:
        """The key must be one that `get` does not find."""
        last_use = self._last_use_of_evicted.pop(key)
        oldest = next(iter(self._residents.values()), None)
        is_guest = last_use is not None and oldest is not None and last_use < oldest.used_at
        entries = self._guests if is_guest else self._residents
        entries[key] = _Entry(value, 0, next(self._clock))
        self.reweigh(key, value, weight)

    def reweigh(self, key: Key, value: Value, weight: int) -> None:
        """Does not count as a use. A value that has been evicted stays evicted."""
        entries = self._guests if key in self._guests else self._residents
        entry = entries.get(key)
        if entry is None or entry.value is not value:
            return
        self.weight += weight - entry.weight
        entry.weight = weight
        for victims in (self._guests, self._residents):
            while self.weight > self.capacity and len(victims) > (key in victims):
                victim = next(other for other in victims if other != key)
                evicted = victims.pop(victim)
                self.weight -= evicted.weight
                self._last_use_of_evicted.put(victim, evicted.used_at, evicted.weight)
