"""Reads and prunes the change log in PostgreSQL.

Writers run side by side, so a row with a low id may commit after one with a high id, and a reader
that went by ids would miss it. Each row therefore has the id of its transaction. A reader keeps the
snapshot of its last read, and asks for the rows of the transactions that had not ended by then.
"""

from typing import NamedTuple

from indexer.store.catalog.change_log import HeardChanges
from indexer.store.catalog.database import Reader, Transaction
from indexer.store.catalog.schema import CHANGES_KEPT

_PRUNE_EVERY = 1000
_PRUNING_LOCK = int.from_bytes(b"SYMP", "big")
# One statement has one snapshot, so the keys are exactly those that the returned snapshot sees. The
# upper bound leaves out rows that were restored from the dump of a server with higher ids.
_READ = """SELECT txid_current_snapshot(), pruned_txid, ARRAY(
    SELECT key FROM changes WHERE txid >= ? AND txid < txid_snapshot_xmax(txid_current_snapshot())
    UNION SELECT key FROM changes WHERE txid = ANY (?)
) FROM symserver_state"""
# Only rows older than every open transaction go. `pruned_txid` then stays below the snapshots of
# the readers that keep up, even while some transaction stays open for hours.
_PRUNE = """WITH oldest AS (SELECT txid_snapshot_xmin(txid_current_snapshot()) AS open),
gone AS (DELETE FROM changes USING oldest WHERE id <= ? AND txid < open RETURNING txid)
UPDATE symserver_state
SET pruned_txid = least(greatest(pruned_txid, (SELECT max(txid) FROM gone)), open - 1)
FROM oldest"""


class _Snapshot(NamedTuple):
    xmin: int  # every transaction below this had ended
    xmax: int  # none from this one on had ended
    in_progress: tuple[int, ...]  # those in between that had not


class ChangeReader:
    """Follows the log through one connection. The server may have been replaced between two
    connections, so a new reader starts by reporting a gap."""

    def __init__(self, heard: HeardChanges) -> None:
        self._heard = heard
        self._last: _Snapshot | None = None

    async def catch_up(self, reader: Reader) -> None:
        last = self._last
        unseen = (last.xmax, last.in_progress) if last else (None, ())
        [(snapshot, pruned_txid, keys)] = await reader.fetch(_READ, *unseen)
        self._last = now = _Snapshot(*snapshot)
        # Ids go back when a pooler has moved the connection to a replica that lagged.
        if last is None or now.xmax < last.xmax or last.xmin <= pruned_txid < now.xmax:
            self._heard.note_gap()
        else:
            self._heard.note(keys)


async def own_changes(transaction: Transaction) -> set[str]:
    """Returns the keys that this transaction has logged. Now and then it also prunes the log."""
    rows = await transaction.fetch(
        "SELECT id, key FROM changes WHERE txid = (SELECT txid_current_if_assigned())"
    )
    if due := [number for number, _ in rows if number % _PRUNE_EVERY == 0]:
        [(is_free,)] = await transaction.fetch(f"SELECT pg_try_advisory_xact_lock({_PRUNING_LOCK})")
        if is_free:
            await transaction.fetch(_PRUNE, max(due) - CHANGES_KEPT)
    return {key for _, key in rows}
