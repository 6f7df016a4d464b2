"""Has workers read the variables of the frames that a lookup has found."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias, cast

from indexer.base.errors import Error, LimitError, MalformedError
from indexer.base.tasks import for_each
from indexer.dwarf.variables.records import VariableFields
from indexer.tables import variables
from indexer.tables.reasons import Reason
from indexer.tables.running.runner import JobRunner
from symserver.symbolize.batch import Batch
from symserver.symbolize.full import frame_places
from symserver.symbolize.open_build import OpenBuild
from symserver.wire.response import FrameExtras, Stats

# The number of frames at each address, by unit and then by address.
_Asked: TypeAlias = dict[int, dict[int, int]]

# A job this large takes about a second, which is how long other lookups may wait for its worker.
_JOB_ADDRESSES, _JOB_UNITS = 1000, 16

log = logging.getLogger(__name__)


class VariableAnnotator:
    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner

    async def annotate(
        self, build: OpenBuild, batch: Batch, positions: Sequence[int], stats: Stats
    ) -> Mapping[int, Sequence[FrameExtras]]:
        asked: _Asked = defaultdict(dict)
        addresses = {}
        found: dict[int, list[VariableFields]] = {}
        for position in positions:
            if depth := len(frame_places(batch, position)):
                address = addresses[position] = batch.targets.at(position)
                unit = build.unit_map.spans.find(address)
                if batch.has_row and build.unit_map.is_dwarf(unit):
                    asked[unit][address] = depth
                else:
                    found[address] = [_why_undescribed(batch)] * depth

        async def run(job: _Asked) -> None:
            found.update(await self._run(build, job, stats))

        await for_each(list(_split(asked)), run, self._runner.size)
        by_position = {position: found[address] for position, address in addresses.items()}
        # FrameExtras has the same fields, and optional ones about the source besides.
        return cast(dict[int, list[FrameExtras]], by_position)

    async def _run(
        self, build: OpenBuild, job: _Asked, stats: Stats
    ) -> dict[int, list[VariableFields]]:
        manifest = build.manifest
        try:
            found, read = await self._runner.run(variables.read_variables, manifest, job)
        except Error as error:
            log.warning("variables of revision %s: %s", manifest.revision, error)
            failure = variables.unknown_because(error)
            return {at: [failure] * n for depths in job.values() for at, n in depths.items()}
        stats.bytes_read += read
        return found


def _why_undescribed(batch: Batch) -> VariableFields:
    if batch.reasons & Reason.TOO_LARGE:
        return variables.unknown_because(LimitError(batch.detail))
    if batch.reasons & Reason.MISSING_SPLIT_DWARF:
        return variables.MISSING_SPLIT_DWARF
    if batch.reasons & Reason.MALFORMED:
        return variables.unknown_because(MalformedError(batch.detail))
    return variables.NOT_DESCRIBED


def _split(asked: _Asked) -> Iterator[_Asked]:
    job: _Asked = {}
    size = 0
    for unit in sorted(asked):
        for address, depth in sorted(asked[unit].items()):
            if size == _JOB_ADDRESSES or (unit not in job and len(job) == _JOB_UNITS):
                yield job
                job, size = {}, 0
            job.setdefault(unit, {})[address] = depth
            size += 1
    if job:
        yield job
