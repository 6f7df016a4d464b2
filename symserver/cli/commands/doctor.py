"""Says why the frames of files, directories, images or processes would show up as hex, and what to
do about it. It changes nothing, unless --fetch tells it to close the gaps."""

import argparse
import contextlib
import os
import shlex
import sys
import tempfile

from indexer.base.errors import Error, os_cause
from indexer.base.text import path_text
from symserver.cli.asking import (
    add_server_argument,
    credentials,
    has_something_to_ask,
    open_local,
    server_urls,
)
from symserver.cli.config import add_setting_flags
from symserver.cli.console import UsageError, say, say_json, warn
from symserver.cli.progress import show_progress
from symserver.client.remote import RemoteSymbolizer
from symserver.client.upload.transport import Transport
from symserver.doctor.examine import Checkup
from symserver.doctor.inventory import Inventory, is_elf
from symserver.doctor.report import DoctorReport, HostFinding
from symserver.doctor.uploads import Sender, sender_over
from symserver.doctor.wording import module_lines, summary_lines
from symserver.settings import Settings
from symserver.wire.errors import ServerError
from symserver.wire.provider import SymbolProvider

# A server answers a look only after its upstreams have, and a fetch only after its downloads.
_LOOK_TIMEOUT, _FETCH_TIMEOUT = 120, 3600
_FAILURES = {"server_failed", "path_unreadable"}
_FETCH_FAILURES = {"source_failed", "upload_failed"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="FILE", help="a program, library, directory or container image"
    )
    parser.add_argument("--pid", type=int, help="examine a running process, in place of FILE")
    parser.add_argument(
        "--running", action="store_true", help="examine every process that this user may read"
    )
    parser.add_argument(
        "--installed-since",
        type=int,
        metavar="TIME",
        help="the packages that were installed since this Unix time, under / or the given roots",
    )
    parser.add_argument(
        "--fetch",
        action="store_true",
        help="fetch what repositories and upstreams offer, and upload what only this machine has",
    )
    add_server_argument(parser)
    add_setting_flags(parser, "--upstream URL", "--exclude REGEX", "--platform OS/ARCH")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--details", action="store_true", help="list every file before the summary")
    form.add_argument("--summary", action="store_true", help="print only the summary by package")
    form.add_argument("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    _check(arguments, settings)
    with contextlib.ExitStack() as stack:
        inventory = _take_inventory(arguments, settings, stack)
        providers, send, command = _open_stores(arguments.fetch, settings, stack)
        examination = Checkup(inventory, providers, stack.enter_context(show_progress()))
        if arguments.fetch:
            examination.close_gaps(send)
        report = examination.report(command)
    if arguments.json:
        say_json(report)
    else:
        _print(report, arguments)
    failures = _FAILURES | _FETCH_FAILURES if arguments.fetch else _FAILURES
    return int(any(finding.code in failures for finding in report.findings))


def _check(arguments: argparse.Namespace, settings: Settings) -> None:
    has_others = arguments.inputs or arguments.running or arguments.installed_since is not None
    if bool(has_others) == (arguments.pid is not None) or not all(arguments.inputs):
        raise UsageError("give either a FILE or --pid PID, or a directory, an image or --running")
    if arguments.pid is not None and arguments.pid < 1:
        raise UsageError("--pid must be a positive number")
    if arguments.fetch and not has_something_to_ask(settings):
        raise UsageError("--fetch needs a place for the files: give --server URL or --data DIR")


def _take_inventory(
    arguments: argparse.Namespace, settings: Settings, stack: contextlib.ExitStack
) -> Inventory:
    inventory = Inventory()
    if arguments.pid is not None:
        inventory.add_process(arguments.pid)
    if arguments.running:
        inventory.add_running()
    if arguments.installed_since is not None:
        for root in arguments.inputs or ["/"]:
            inventory.add_installed(root, arguments.installed_since)
        return inventory
    for path in arguments.inputs:
        try:
            _add_path(inventory, path, settings, stack)
        except (Error, OSError) as error:
            if len(arguments.inputs) == 1 and not arguments.running:
                raise
            cause = f"{path}: {os_cause(error)}" if isinstance(error, OSError) else str(error)
            inventory.findings.append(HostFinding("path_unreadable", path_text(cause)))
    return inventory


def _add_path(
    inventory: Inventory, path: str, settings: Settings, stack: contextlib.ExitStack
) -> None:
    if _is_image(path):
        from symserver.doctor.images import unpack_image

        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="symserver-doctor-"))
        for root in unpack_image(path, scratch, settings.scan, settings.limits):
            inventory.add_tree(root.directory, root, settings.scan)
    elif os.path.isdir(path):
        inventory.add_directory(path, settings.scan)
    else:
        inventory.add_file(path)


def _is_image(path: str) -> bool:
    if os.path.isfile(path) and is_elf(path):
        return False
    from indexer.inputs.images import is_image  # which is too slow to load for one ELF file

    return is_image(path)


def _open_stores(
    will_fetch: bool, settings: Settings, stack: contextlib.ExitStack
) -> tuple[list[SymbolProvider], Sender, str]:
    """What to ask, where to send files, and the command with which a user would send them."""
    urls = server_urls(settings)
    if not urls and has_something_to_ask(settings):
        store = stack.enter_context(open_local(settings, create=will_fetch))
        command = f"symserver index --data {shlex.quote(settings.data_directory)}"
        command += " --catalog URL" * bool(settings.backends.catalog)
        command += " --blobs URL" * bool(settings.backends.blobs)
        return [store], store.receive, command
    headers = credentials(settings) if urls else {}
    timeout = _FETCH_TIMEOUT if will_fetch else _LOOK_TIMEOUT
    servers = [stack.enter_context(RemoteSymbolizer(url, timeout, headers)) for url in urls]
    if not settings.server:
        return list(servers), _refuse_to_send, "symserver upload --server URL"
    transport = Transport(settings.server, headers, settings.limits.index_timeout, warn)
    send = sender_over(stack.enter_context(contextlib.closing(transport)))
    return list(servers), send, f"symserver upload --server {shlex.quote(servers[0].url)}"


def _refuse_to_send(path: str, name: str) -> None:
    raise ServerError("a server in DEBUGINFOD_URLS may be public, so name yours with --server URL")


def _print(report: DoctorReport, arguments: argparse.Namespace) -> None:
    is_one_file = len(arguments.inputs) == len(report.modules) == 1 and report.modules[
        0
    ].path == path_text(os.path.realpath(arguments.inputs[0]))
    # Programs that read the text of --pid rely on its block for each module.
    is_for_program = arguments.pid is not None and not arguments.fetch and not sys.stdout.isatty()
    lines: list[str] = []
    if arguments.details or (not arguments.summary and (is_one_file or is_for_program)):
        for module in report.modules:
            lines += module_lines(module, with_root=arguments.pid is None)
    has_summary = arguments.summary or arguments.details or not (is_one_file or is_for_program)
    if has_summary:
        lines += summary_lines(report)
    lines += (f"{finding.code}: {finding.hint}" for finding in report.findings)
    if has_summary and report.next_step:
        lines.append(f"next step: {report.next_step}")
    for line in lines:
        say(line)
