"""A bounded mapping that forgets what was used longest ago."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class LruCache(Generic[Key, Value]):
    """Keeps entries whose weights add up to at most `capacity`, and always the newest one.

    `on_evict` is given each value that is pushed out. Threads that share a cache need a lock.
    """

    def __init__(self, capacity: int, on_evict: Callable[[Value], object] | None = None) -> None:
        self.capacity = capacity
        self.weight = 0
        self._on_evict = on_evict
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Key) -> Value | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Key, value: Value, weight: int = 1) -> None:
        self.pop(key)
        self._entries[key] = value, weight
        self.weight += weight
        while self.weight > self.capacity and len(self._entries) > 1:
            _, (oldest, its_weight) = self._entries.popitem(last=False)
            self.weight -= its_weight
            if self._on_evict is not None:
                self._on_evict(oldest)

    def pop(self, key: Key) -> Value | None:
        """Removes the entry and returns its value, without calling `on_evict`."""
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self.weight -= entry[1]
        return entry[0]
