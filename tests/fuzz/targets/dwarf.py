"""A build's DWARF, from the unit map to the JSON of a lookup."""

import contextlib
import json

from indexer.base.errors import MalformedError
from indexer.dwarf.split import wanted_ids
from indexer.tables.frames import FrameTable
from symserver.symbolize.batch import Batch
from symserver.symbolize.compact import CompactEncoder
from symserver.symbolize.full import FullEncoder
from symserver.symbolize.query import Query
from symserver.wire.request import Module
from tests.fuzz.targets import _dwarf

seeds = _dwarf.seeds


def run(data):
    reader = _dwarf.Reader(data)
    with contextlib.suppress(MalformedError):
        wanted_ids(reader.file("prog").sections)
    units = reader.unit_map.ranges
    table = FrameTable(reader.decode(units))
    addresses = _dwarf.addresses_in(table)
    addresses += [high - step for ranges in units.values() for _, high in ranges for step in (0, 1)]
    for encoder in (FullEncoder, CompactEncoder):
        batch = Batch(Query(Module("00" * 20, addresses[:40]), "module"))
        batch.locate(reader.symbols, reader.unit_map, "")
        for unit in batch.units:
            batch.supply(unit, table)
        answer = json.loads(b"{%b}" % b"".join(encoder(batch, True).members()))
        assert len(answer["results"]) == batch.size
