"""Prints the stack of every thread in a core file or minidump, the one that crashed first. It may
be compressed with zstd, xz, lz4 or gzip. With --group, counts the distinct crashes among many."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import asdict

from indexer.base.errors import Error, os_cause
from indexer.base.text import path_text
from symserver.cli.console import UsageError, say, say_json, warn
from symserver.cli.trace_options import (
    add_trace_arguments,
    given_modules,
    new_finder,
    open_fallback,
    report,
    report_lines,
)
from symserver.cores.backtrace import CoreUnwinder
from symserver.cores.dump_modules import DumpModules
from symserver.cores.file import open_dump_file
from symserver.cores.text import backtrace_lines
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from symserver.settings import Settings
from symserver.unwind import Unwinder
from symserver.wire.crashes.backtraces import BacktraceOfFile, GroupedCores, UnreadCore
from symserver.wire.crashes.unwind import Backtrace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cores", nargs="+", metavar="CORE", help="a core or minidump, or - for standard input"
    )
    add_trace_arguments(parser)
    parser.add_argument(
        "--group", action="store_true", help="print each distinct crash once, with its count"
    )
    parser.add_argument(
        "--variables", action="store_true", help="print each frame's arguments and locals"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, a line for each core")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.cores.count("-") > 1:
        raise UsageError("standard input can be read only once")
    if arguments.group and arguments.variables:
        raise UsageError("--variables shows single cores, so it does not go with --group")
    with contextlib.closing(_Cores(arguments, settings)) as cores:
        if arguments.group:
            _print_groups(cores, arguments)
        else:
            _print_each(cores, arguments)
    return 1 if cores.failed else 0


class _Unwound(NamedTuple):
    backtrace: Backtrace
    modules: DumpModules
    finder: BuildFinder
    warning: str | None


class _Cores:
    """Unwinds one core after another. They share the builds and unwind tables that were fetched.

    Each has a finder of its own, since two processes may have run different files at one path.
    """

    def __init__(self, arguments: argparse.Namespace, settings: Settings) -> None:
        self._limits = settings.limits
        self._variables: bool = arguments.variables
        self.symbolizer, self._given = open_fallback(settings, given_modules(arguments))
        self._unwinder = Unwinder(self.symbolizer)
        self.failed: list[UnreadCore] = []

    def close(self) -> None:
        self.symbolizer.close()

    @contextlib.contextmanager
    def unwound(self, name: str, coverage: Coverage) -> Iterator[_Unwound | None]:
        """Gives None for a file that cannot be read, and adds it to `failed`."""
        with contextlib.ExitStack() as opened:
            try:
                unwound = self._unwind(name, coverage, opened)
            except UsageError:
                raise
            except (Error, OSError) as error:
                cause = os_cause(error) if isinstance(error, OSError) else str(error)
                self.failed.append(UnreadCore(path_text(name), path_text(cause)))
                sys.stdout.flush()
                warn(f"{name}: {cause}")
                unwound = None
            yield unwound

    def _unwind(self, name: str, coverage: Coverage, opened: contextlib.ExitStack) -> _Unwound:
        path = sys.stdin.fileno() if name == "-" else name
        file = opened.enter_context(open(path, "rb"))  # noqa: SIM115 - the caller closes it
        finder = new_finder(self.symbolizer, self._given, file.fileno())
        dump, warning = opened.enter_context(open_dump_file(file, self._limits))
        unwinder = self._unwinder.for_another_process()
        core = CoreUnwinder(dump, self.symbolizer, finder, unwinder, variables=self._variables)
        return _Unwound(core.backtrace(coverage), core.modules, finder, warning)


def _print_each(cores: _Cores, arguments: argparse.Namespace) -> None:
    are_several = len(arguments.cores) > 1
    for position, name in enumerate(arguments.cores):
        if are_several and not arguments.json:
            if position:
                say("")
            say(f"==> {name} <==")
        coverage = Coverage()
        with cores.unwound(name, coverage) as core:
            if core is None:
                if are_several and arguments.json:
                    say_json(cores.failed[-1])
                continue
            if not arguments.json:
                for line in backtrace_lines(core.backtrace):
                    say(line)
            elif are_several:
                say_json(BacktraceOfFile(**asdict(core.backtrace), file=path_text(name)))
            else:
                say_json(core.backtrace)
            sys.stdout.flush()
            if core.warning:
                warn(f"{name} {core.warning}")
            if are_several:
                lines = (*core.finder.notes_on_input(), *coverage.lines())
                report_lines(f"{name}: {line}" for line in lines)
            else:
                report(core.finder, coverage)
    if are_several:
        report_lines(cores.symbolizer.notes())


def _print_groups(cores: _Cores, arguments: argparse.Namespace) -> None:
    from symserver.cores.groups import CoreGrouper, group_lines

    grouper, coverage = CoreGrouper(), Coverage()
    notes: dict[str, None] = {}
    for name in arguments.cores:
        with cores.unwound(name, coverage) as core:
            if core is not None:
                grouper.add(path_text(name), core.backtrace, core.modules)
                notes |= dict.fromkeys(core.finder.notes_on_input())
                if core.warning:
                    warn(f"{name} {core.warning}")
    groups = grouper.finish()
    if arguments.json:
        say_json(GroupedCores(groups, cores.failed))
    else:
        for line in group_lines(groups):
            say(line)
    report_lines([*notes, *cores.symbolizer.notes(), *coverage.lines()])
