"""Adds up what all the processes of a server have done.

An extra process hands over what it has counted since the last time, and the main process adds that
to its own counters. So they do not fall when a process ends.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

from aiohttp import web
from prometheus_client import PROCESS_COLLECTOR, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from symserver.symbolize.batch import incomplete_answers
from symserver.symbolize.service import Service
from symserver.web.metrics.activity import Activity, Responses


class Tally(NamedTuple):
    responses: dict[tuple[str, int], Responses]
    lookups: dict[str, int]  # by the names of the fields of `Counts`
    incomplete: Counter[str]  # answers, by reason
    misses: Counter[str]  # by build-id
    cpu_seconds: float
    resident_bytes: int  # the present size, and not a difference


class ProcessTotals:
    def __init__(self, service: Service, activity: Activity) -> None:
        # It returns once every extra process has handed over its tally.
        self.collector: Callable[[], Awaitable[None]] | None = None
        self._service = service
        self._activity = activity
        self._incomplete: Counter[str] = Counter()
        self._cpu_seconds = 0.0
        # Both are by the number of the extra process. The second has only those that are running.
        self._requests: Counter[int] = Counter()
        self._resident_bytes: dict[int, int] = {}

    async def collect(self) -> None:
        if self.collector is not None:
            await self.collector()

    def add(self, number: int, tally: Tally) -> None:
        self._requests[number] += sum(sum(each.buckets) for each in tally.responses.values())
        for key, responses in tally.responses.items():
            self._activity.responses[key].add(responses)
        counts = self._service.engine.counts
        for name, more in tally.lookups.items():
            setattr(counts, name, getattr(counts, name) + more)
        for build_id, times in tally.misses.items():
            self._service.finder.misses.note(build_id, times)
        self._incomplete += tally.incomplete
        self._cpu_seconds += tally.cpu_seconds
        self._resident_bytes[number] = tally.resident_bytes

    def note_end(self, number: int) -> None:
        self._resident_bytes.pop(number, None)

    def incomplete_answers(self) -> dict[str, int]:
        return {name: own + self._incomplete[name] for name, own in incomplete_answers().items()}

    def families(self) -> Iterator[Metric]:
        running = 1 + len(self._resident_bytes)
        yield GaugeMetricFamily("symserver_processes", "Processes that answer", running)
        answered = CounterMetricFamily("symserver_process_answers", "Requests", labels=["process"])
        total = sum(sum(each.buckets) for each in self._activity.responses.values())
        for number, count in {0: total - self._requests.total(), **self._requests}.items():
            answered.add_metric([str(number)], count)
        yield answered
        elsewhere = {
            "process_cpu_seconds_total": self._cpu_seconds,
            "process_resident_memory_bytes": sum(self._resident_bytes.values()),
        }
        for family in PROCESS_COLLECTOR.collect():
            family.samples = [
                each._replace(value=each.value + elsewhere.get(each.name, 0))
                for each in family.samples
            ]
            yield family


PROCESS_TOTALS = web.AppKey("process_totals", ProcessTotals)
