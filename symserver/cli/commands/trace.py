"""Copies crash text from a file or standard input, with its frames resolved. It knows sanitizer
reports, kernel oopses, the backtraces of glibc, Rust, glog, systemd-coredump and many others, also
within JSON or logfmt records and in compressed logs."""

import argparse
import contextlib
import io
import itertools
import sys
from collections.abc import Iterator
from typing import cast, get_args

from indexer.base.errors import MalformedError
from indexer.base.text import arriving_chunks
from indexer.elf.file import MAGIC as ELF_MAGIC
from symserver.cli.console import UsageError, say_json
from symserver.cli.trace_options import (
    add_trace_arguments,
    given_modules,
    open_finder,
    report,
    report_lines,
)
from symserver.settings import Settings
from symserver.start_up import collect_seldom
from symserver.text.groups import spell_groups
from symserver.text.log_input import LogInput
from symserver.text.rewriter import Rewriter, read_maps
from symserver.wire.crashes.traces import Style, TraceOptions
from symserver.wire.request import MOST_SOURCE_LINES

_LINES_PER_BATCH = 200_000
_CHARACTERS_PER_BATCH = 32 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="the crash text (default: stdin)"
    )
    add_trace_arguments(parser)
    parser.add_argument(
        "--maps", metavar="FILE", help="a copy of /proc/PID/maps, for run-time addresses"
    )
    parser.add_argument(
        "--program",
        default="",
        metavar="NAME-OR-ID",
        help="the program that printed bare addresses, if there are no maps",
    )
    parser.add_argument(
        "--style",
        choices=get_args(Style),
        default="input",
        help="how to write resolved frames (default: as the input does)",
    )
    parser.add_argument(
        "--group", action="store_true", help="print each distinct crash once, with its count"
    )
    parser.add_argument("--json", action="store_true", help="print what POST /trace answers")
    parser.add_argument(
        "--source-lines",
        type=int,
        default=0,
        metavar="N",
        help="with --json, add each frame's source line and N around it",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    given = given_modules(arguments)
    if not 0 <= arguments.source_lines <= MOST_SOURCE_LINES:
        raise UsageError(f"--source-lines must be from 0 to {MOST_SOURCE_LINES}")
    if arguments.source_lines and not arguments.json:
        raise UsageError("--source-lines needs --json")
    maps = []
    if arguments.maps is not None:
        with open(arguments.maps, "rb") as file:
            copy = LogInput(arriving_chunks(file), settings.limits)
            maps = read_maps(itertools.chain.from_iterable(copy.batches()), arguments.maps)
        _check_whole(copy, arguments.maps)
    with contextlib.ExitStack() as stack:
        stream = cast(io.BufferedReader, sys.stdin.buffer)
        if arguments.file != "-":
            stream = stack.enter_context(open(arguments.file, "rb"))
            if stream.peek().startswith((ELF_MAGIC, b"PERFILE2")):
                raise UsageError(
                    f"{arguments.file} is not text: `symserver backtrace` reads a core,"
                    " and `symserver profile` a perf.data"
                )
        symbolizer, finder = stack.enter_context(open_finder(settings, given, stream.fileno()))
        finder.recorded.named_by_user.add(arguments.program)
        options = TraceOptions(arguments.style, arguments.source_lines, arguments.group)
        is_file = stream.seekable() and not stream.isatty()
        rewriter = Rewriter(symbolizer, finder, maps, options, arguments.program, is_file=is_file)
        log = LogInput(arriving_chunks(stream), settings.limits)
        if is_file:
            collect_seldom()
        if arguments.json:
            say_json(rewriter.as_json([line for batch in log.batches() for line in batch]))
        elif arguments.group:
            for lines in log.batches():
                rewriter.count_crashes(lines)
            sys.stdout.buffer.write(spell_groups(rewriter.groups()).encode())
        else:
            _copy(log, rewriter, is_file=is_file)
        report_lines(rewriter.notes())
        report(finder, rewriter.coverage)
    _check_whole(log, "standard input" if arguments.file == "-" else arguments.file)
    return 0


def _check_whole(log: LogInput, name: str) -> None:
    if log.damage:
        raise MalformedError(f"{name}: {log.damage}")


def _copy(log: LogInput, rewriter: Rewriter, *, is_file: bool) -> None:
    sys.stdout.buffer.write(log.byte_order_mark)
    for lines in _read_ahead(log) if is_file else log.batches():
        sys.stdout.buffer.write(rewriter.text_of(lines).encode("utf-8", "surrogateescape"))
        sys.stdout.buffer.flush()


def _read_ahead(log: LogInput) -> Iterator[list[str]]:
    """A file is read far ahead, since a report may state its build-ids after its frames."""
    batch: list[str] = []
    size = 0
    for lines in log.batches():
        batch += lines
        size += sum(map(len, lines))
        if len(batch) >= _LINES_PER_BATCH or size >= _CHARACTERS_PER_BATCH:
            yield batch
            batch, size = [], 0
    yield batch
