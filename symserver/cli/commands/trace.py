"""Copies crash text from a file or standard input, with its frames resolved. It knows sanitizer
reports, glibc and Rust backtraces, kernel oopses, systemd-coredump, Android tombstones, SystemTap
and perf script."""

import argparse
import codecs
import contextlib
import io
import itertools
import sys
from collections.abc import Iterator
from typing import cast, get_args

from indexer.base.text import arriving_lines
from symserver.cli.asking import open_symbolizer
from symserver.cli.console import UsageError, say_json
from symserver.cli.trace_options import add_trace_arguments, given_modules, report
from symserver.process.identification import BuildFinder
from symserver.settings import Settings
from symserver.text.rewriter import Rewriter, read_maps
from symserver.wire.request import MOST_SOURCE_LINES
from symserver.wire.traces import Style, TraceOptions

_LINES_PER_BATCH = 200_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", metavar="FILE")
    add_trace_arguments(parser)
    parser.add_argument(
        "--maps", metavar="FILE", help="a copy of /proc/PID/maps, for run-time addresses"
    )
    parser.add_argument(
        "--style",
        choices=get_args(Style),
        default="input",
        help="how to write resolved frames (default: as the input does)",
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
            maps = read_maps(itertools.chain.from_iterable(arriving_lines(file)), arguments.maps)
    with contextlib.ExitStack() as stack:
        stream = cast(io.BufferedReader, sys.stdin.buffer)
        if arguments.file != "-":
            stream = stack.enter_context(open(arguments.file, "rb"))
            if stream.peek().startswith((b"\x7fELF", b"PERFILE2")):
                raise UsageError(
                    f"{arguments.file} is not text: `symserver backtrace` reads a core,"
                    " and `symserver profile` a perf.data"
                )
        symbolizer = stack.enter_context(open_symbolizer(settings))
        finder = BuildFinder(symbolizer, given, may_open_files=True)
        options = TraceOptions(arguments.style, arguments.source_lines)
        rewriter = Rewriter(symbolizer, finder, maps, options)
        if arguments.json:
            say_json(rewriter.as_json([line for batch in arriving_lines(stream) for line in batch]))
        else:
            _copy(stream, rewriter)
        report(finder, rewriter.coverage)
    return 0


def _copy(stream: io.BufferedReader, rewriter: Rewriter) -> None:
    if stream.peek().startswith(codecs.BOM_UTF8):
        sys.stdout.buffer.write(codecs.BOM_UTF8)
    for lines in _batches(stream):
        text, _ = rewriter.rewrite(lines)
        sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
        sys.stdout.buffer.flush()


def _batches(stream: io.BufferedReader) -> Iterator[list[str]]:
    """A file is read far ahead, since a report may state its build-ids after its frames."""
    is_file = stream.seekable() and not stream.isatty()
    batch: list[str] = []
    for lines in arriving_lines(stream):
        batch += lines
        if not is_file or len(batch) >= _LINES_PER_BATCH:
            yield batch
            batch = []
    yield batch
