"""Pays, when a server starts, what the first lookup in any build would otherwise pay."""

import contextlib

from indexer.base.errors import WorkerError
from indexer.tables import jobs  # noqa: F401 - a worker that is no fork has yet to import it
from indexer.tables.demangle.guard import start_child
from indexer.tables.frame_writer import FrameWriter
from indexer.tables.frames import FrameTable
from indexer.tables.symbol_builder import SymbolList, build_symbol_table
from indexer.tables.symbols import SymbolTable
from indexer.tables.unit_map import UnitClaims, UnitMap


def read_empty_tables() -> None:
    """msgspec analyses the types in a table's header when it first meets them."""
    SymbolTable(build_symbol_table(SymbolList()))
    UnitMap(UnitClaims().finish())
    FrameTable(FrameWriter().finish())


def warm_up_worker() -> None:
    read_empty_tables()
    with contextlib.suppress(WorkerError, OSError):  # a lookup that needs the child will report it
        start_child()
