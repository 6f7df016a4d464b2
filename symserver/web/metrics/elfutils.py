"""The series of elfutils' debuginfod that scripts wait on and dashboards draw."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import Metric

from indexer.store.catalog.records import Totals
from symserver.web.metrics.activity import LOOSE, Activity


def elfutils_families(activity: Activity, totals: Totals | None, store: Path) -> Iterator[Metric]:
    families: dict[str, Metric] = {}

    def add(name: str, value: float, **labels: str) -> None:
        families.setdefault(name, Metric(name, "", "unknown")).add_sample(name, labels, value)

    add("ready", 1)
    busy = int(activity.is_scanning)
    for role, done, is_busy in (
        ("traverse", activity.scans.total(), busy),
        ("scan", activity.files_read, busy),
        ("groom", activity.grooms, 0),
    ):
        add("thread_work_total", done, role=role)
        add("thread_busy", is_busy, role=role)
        if role != "traverse":
            add("thread_work_pending", is_busy, role=role)
    for source, number in activity.scanned.items():
        add("scanned_files_total", number, source=source)
    for (kind, source), number in activity.found.items():
        add(f"found_{kind}_total", number, source="files" if source == LOOSE else source)
    requests: Counter[str] = Counter()
    errors = 0
    for (route, status), responses in activity.responses.items():
        number = sum(responses.buckets)
        requests[route] += number
        errors += number if status >= 400 else 0
        for name, total in (
            ("http_responses_duration_milliseconds", responses.seconds * 1000),
            ("http_responses_transfer_bytes", responses.size),
        ):
            add(f"{name}_count", number, code=str(status), type=route)
            add(f"{name}_sum", total, code=str(status), type=route)
    for route, number in requests.items():
        add("http_requests_total", number, type=route)
    add("http_responses_total", errors, result="error")
    if totals is not None:
        add("groom", totals.builds, statistic="buildids")
    with contextlib.suppress(OSError, ZeroDivisionError):
        disk = shutil.disk_usage(store)
        add("filesys_free_ratio", disk.free / disk.total, purpose="database")
    yield from families.values()
