"""Keeps a cache within its budget, and within its disk."""

import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from indexer.store.cache.ledger import LEDGER_NAME, CacheAccount, Ledger
from indexer.store.cache.listing import RECENT_SECONDS, CacheEntry, Worth, list_cache, list_files
from indexer.store.cache.locks import remove, remove_unless_locked
from indexer.store.cache.overflow import Overflow

_PARTIAL_PREFIX = "symserver-partial-"
# Listing the cache is slow, so each listing frees this share of it beyond what is needed.
_SLACK = 1 / 32
# Sections and blocks leave this share of a small disk to the tables. Removing a section that a
# worker has open would not give its blocks back.
_DISK_FOR_TABLES = 1 / 8
# A listing that found no room is not repeated for this long for each file that it saw.
_REST_SECONDS_PER_FILE = 1 / 5000


@dataclass(frozen=True)
class CacheSpace:
    """The methods that take an account must be called while the ledger is being edited."""

    root: Path
    ledger: Ledger
    overflow: Overflow

    @classmethod
    def of_store(cls, directory: Path, cache_size: int | None) -> Self:
        ledger = Ledger(directory / LEDGER_NAME, cache_size)
        return cls(directory / "cache", ledger, Overflow(directory / "tmp"))

    def new_partial_path(self) -> str:
        """A file is written inside the cache, since it cannot be renamed from another disk."""
        return f"{self.root}/{_PARTIAL_PREFIX}{secrets.token_hex(8)}"

    def free_disk(self) -> int:
        return shutil.disk_usage(self.root if os.path.lexists(self.root) else self.root.parent).free

    def make_room(self, account: CacheAccount, size: int, may_displace: Worth) -> bool:
        """Returns whether `size` more bytes fit now. If they cannot, nothing is removed."""
        now = time.time()
        if account.listed_at and account.total + size <= self._capacity(account, may_displace):
            return True
        if size > account.budget:
            _note_shortage(account, size, now)
            return False
        if may_displace < Worth.RECENT_TABLE and now < account.crowded_until:
            return False
        if self.root.exists() and not os.access(self.root, os.W_OK):
            return False  # nothing could be removed, so a listing would be in vain
        entries = self._recount(account)
        capacity = self._capacity(account, may_displace)
        if (excess := account.total + size - capacity) <= 0:
            return True
        ranked = [each for each in _ranked(entries) if each[0] <= may_displace]
        if sum(entry.size for _, entry in ranked) < excess:
            _note_shortage(account, self._usable(account) + excess, now)
            account.crowded_until = now + int(len(entries) * _REST_SECONDS_PER_FILE)
            return False
        working_set = size + sum(entry.size for entry in entries if entry.is_in_working_set(now))
        if working_set > capacity:
            _note_shortage(account, self._usable(account) + working_set - capacity, now)
        freed = self._evict(ranked, excess + int(capacity * _SLACK))
        account.total -= freed
        return freed >= excess

    def trim(self) -> None:
        """Corrects the total, and removes files until the rest fit the budget."""

        def cut_down(account: CacheAccount) -> None:
            entries = self._recount(account)
            if account.total > account.budget:
                account.total -= self._evict(_ranked(entries), account.total - account.budget)

        try:
            with self.ledger.edit() as account:
                cut_down(account)
        except OSError:  # a disk that is too full for a new ledger needs the trim all the more
            cut_down(self.ledger.read())

    def release(self, amount: int) -> bool:
        self.overflow.sweep(0)
        freed = self._evict(((Worth.SPARE, e) for _, e in _ranked(list_cache(self.root))), amount)
        self.note_removal(freed)
        return freed > 0

    def note_removal(self, size: int) -> None:
        if size:
            with contextlib.suppress(OSError), self.ledger.edit() as account:
                account.total = max(account.total - size, 0)

    def sweep_partial_files(self) -> int:
        """Removes those that dead processes left, and returns the size of the others."""
        entries = list_files(self.root, lambda name: name.startswith(_PARTIAL_PREFIX))
        return sum(entry.size for entry in entries if not remove_unless_locked(entry.path))

    def _recount(self, account: CacheAccount) -> list[CacheEntry]:
        # In this order, a file that is renamed meanwhile may be counted twice, but is not missed.
        being_written = self.sweep_partial_files()
        entries = list_cache(self.root)
        kept = sum(entry.size for entry in entries)
        account.total, account.listed_at = being_written + kept, time.time()
        account.largest_total = max(account.largest_total, kept)
        return entries

    def _usable(self, account: CacheAccount) -> int:
        return min(account.budget, account.total + self.free_disk())

    def _capacity(self, account: CacheAccount, may_displace: Worth) -> int:
        share = 1 - _DISK_FOR_TABLES if may_displace == Worth.SPARE else 1
        return min(account.budget, int(share * (account.total + self.free_disk())))

    def _evict(self, ranked: Iterable[tuple[Worth, CacheEntry]], amount: int) -> int:
        freed = 0
        for worth, entry in ranked:
            if freed >= amount:
                break
            if worth == Worth.SECTION_IN_USE:
                self.overflow.take_over(entry)
            if remove(entry.path) or not os.path.exists(entry.path):
                freed += entry.size
        return freed


def _ranked(entries: Iterable[CacheEntry]) -> list[tuple[Worth, CacheEntry]]:
    now = time.time()
    return [(rank[0], entry) for rank, entry in sorted((e.rank(now), e) for e in entries)]


def _note_shortage(account: CacheAccount, wanted: int, now: float) -> None:
    is_ongoing = now < account.wanted_at + RECENT_SECONDS
    account.wanted, account.wanted_at = max(wanted, account.wanted if is_ongoing else 0), now
