"""Answers the body of `POST /backtrace`, in a worker that need not load the web server for it."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from indexer.base.limits import Limits
from indexer.base.text import printable
from symserver.client.in_worker import ParentSymbolizer
from symserver.cores.backtrace import CoreUnwinder
from symserver.cores.file import UploadRoom, open_dump_file
from symserver.cores.groups import sign_crash
from symserver.cores.outcomes import modules_on_stacks
from symserver.cores.text import backtrace_lines
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from symserver.process.signature import Signer
from symserver.wire.crashes.backtraces import BacktraceDetails, BacktraceResponse
from symserver.wire.crashes.unwind import Backtrace


class BacktraceJob(NamedTuple):
    given: dict[str, str]
    variables: bool
    wants_json: bool
    wants_details: bool
    limits: Limits
    max_upload_size: int


def backtrace_in_worker(body: Path, job: BacktraceJob) -> tuple[bytes, list[str]]:
    """Returns the answer's body and the lines of the summary."""
    symbolizer, coverage = ParentSymbolizer(), Coverage()
    finder = BuildFinder(symbolizer, job.given, may_open_files=False)
    room = UploadRoom(body.parent, job.max_upload_size)
    with body.open("rb") as file, open_dump_file(file, job.limits, room) as (dump, warning):
        unwinder = CoreUnwinder(dump, symbolizer, finder, variables=job.variables)
        backtrace = unwinder.backtrace(coverage)
        details = None
        if job.wants_details:
            details = BacktraceDetails(
                signature=str(sign_crash(backtrace, unwinder.modules, Signer())),
                modules=modules_on_stacks(backtrace, unwinder, symbolizer, finder),
                text=_text(backtrace),
                warning=warning,
            )
    warnings = [f"the body {warning}"] if warning else []
    summary = [printable(line) for line in (*warnings, *finder.notes(), *coverage.lines())]
    if job.wants_json:
        fields = msgspec.structs.asdict(backtrace)
        answer = BacktraceResponse(**fields, summary=summary, details=details)
        return msgspec.json.encode(answer), summary
    return _text(backtrace).encode(), summary


def _text(backtrace: Backtrace) -> str:
    return "".join(f"{printable(line)}\n" for line in backtrace_lines(backtrace))
