"""Commits a package that has too many members for one transaction.

The worker writes the rows to a file, in pieces, once the whole package has proved sound. Each piece
is then a transaction of its own, so that other writers get their turn in between. The package's
visit is forgotten first and recorded last: after a kill, the next scan reads the package again.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from indexer.base.errors import store_write_error
from indexer.ingest.collector import Ingested
from indexer.ingest.spool import load_all
from indexer.store.catalog import visits
from indexer.store.catalog.files import Catalog
from indexer.store.catalog.offers import OfferReplacement

# Is called with a package's result and one of its pieces, once that piece is committed.
OnPiece = Callable[[Ingested, Ingested], None]


class PieceFiles(contextlib.ExitStack):
    """Keeps the workers' files of pieces open, so that they outlast the workers' scratch
    directories and yet vanish however this process ends."""

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[Path, BinaryIO] = {}

    async def adopt(self, path: Path) -> None:
        try:
            self._files[path] = self.enter_context(path.open("rb"))
        except OSError as error:
            raise store_write_error(error) from error

    async def record(self, catalog: Catalog, result: Ingested, on_piece: OnPiece) -> None:
        """Commits the result's pieces, if it has any, but not its visit. Raises SweptError."""
        if result.pieces is None or result.visit is None:
            return
        await visits.forget(catalog.database, [result.visit.path])
        pieces = self._read(result.pieces)
        # The offers come first, so that nobody looks for a build's sources among half of them.
        replacement = OfferReplacement(catalog.database, catalog.referring_to)
        piece = next(pieces, None)
        while piece is not None and piece.offers:
            await replacement.add(piece.offers)
            on_piece(result, piece)
            piece = next(pieces, None)
        await replacement.finish()
        while piece is not None:
            piece.new = await catalog.record(piece.files, [])
            on_piece(result, piece)
            piece = next(pieces, None)

    def _read(self, path: Path) -> Iterator[Ingested]:
        try:
            yield from load_all(self._files[path])
        except OSError as error:
            raise store_write_error(error) from error
