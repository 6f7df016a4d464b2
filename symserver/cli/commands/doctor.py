"""Says why the frames of a file, or of each module of a process, would show up as hex, and the one
thing to do about it. It changes nothing."""

import argparse
import contextlib
import shlex
from collections.abc import Iterator

from indexer.base.text import path_text
from symserver.cli.asking import (
    add_server_argument,
    credentials,
    has_something_to_ask,
    open_local,
    server_urls,
)
from symserver.cli.console import UsageError, say, say_json
from symserver.client.http import Server
from symserver.doctor.examine import examine_file, examine_process
from symserver.doctor.report import DoctorReport, HostFinding, ModuleReport
from symserver.doctor.stored import StoresToAsk
from symserver.settings import Settings
from symserver.wire.provider import SymbolProvider

_TIMEOUT = 30
_NOTHING_TO_ASK = HostFinding(
    "no_server", "No server was asked: give --server URL or --data DIR, or set DEBUGINFOD_URLS."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a program or library")
    parser.add_argument("--pid", type=int, help="a running process, in place of FILE")
    add_server_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if bool(arguments.file) == (arguments.pid is not None):
        raise UsageError("give either a FILE or --pid PID")
    if arguments.pid is not None and arguments.pid < 1:
        raise UsageError("--pid must be a positive number")
    servers = [Server(url, _TIMEOUT, credentials(settings)) for url in server_urls(settings)]
    with contextlib.ExitStack() as stack:
        sources: list[Server | SymbolProvider] = [
            stack.enter_context(contextlib.closing(server)) for server in servers
        ]
        command = "symserver upload --server "
        command += shlex.quote(servers[0].url) if settings.server else "URL"
        if not servers and has_something_to_ask(settings):
            sources.append(stack.enter_context(open_local(settings)))
            command = f"symserver index --data {shlex.quote(settings.data_directory)}"
            command += " --catalog URL" * bool(settings.backends.catalog)
            command += " --blobs URL" * bool(settings.backends.blobs)
        stores = StoresToAsk(sources)
        if arguments.file:
            report = examine_file(arguments.file, stores, command)
        else:
            report = examine_process(arguments.pid, stores, command)
    findings = [HostFinding("server_failed", path_text(error)) for error in stores.errors]
    findings += report.findings + [_NOTHING_TO_ASK] * (not sources)
    if arguments.json:
        say_json(DoctorReport(report.modules, findings))
    else:
        for module in report.modules:
            for line in _lines(module):
                say(line)
        for finding in findings:
            say(f"{finding.code}: {finding.hint}")
    return int(bool(stores.errors))


def _lines(module: ModuleReport) -> Iterator[str]:
    note = f" ({module.on_disk} since it was loaded)" if module.on_disk else ""
    yield f"{module.path}{note}: {module.status}"
    if module.contains is not None:
        yield f"  build-id  {module.build_id or 'none'}"
        yield f"  file has  {', '.join(module.contains) or 'no symbols or DWARF (stripped)'}"
    if module.build_id:
        stored = "not known" if module.held is None else ", ".join(module.held) or "nothing"
        yield f"  stored    {stored}"
    if module.hint:
        yield f"  to do     {module.hint}"
