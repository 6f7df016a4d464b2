"""What `trace`, `profile` and `backtrace` share on the command line."""

import argparse
import sys

from indexer.base.text import printable
from symserver.cli.asking import add_server_argument
from symserver.cli.console import UsageError
from symserver.process.identification import BuildIds, Coverage
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError


def add_trace_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_argument(parser)
    parser.add_argument(
        "--module",
        action="append",
        default=[],
        dest="modules",
        metavar="PATH=ID",
        help="the build-id of a module, by its path or file name, where the input has none",
    )


def given_modules(arguments: argparse.Namespace) -> dict[str, str]:
    pairs = [text.rpartition("=") for text in arguments.modules]
    if not all(path for path, _, _ in pairs):
        raise UsageError("--module must be PATH=ID")
    try:
        return {path: parse_build_id(text.strip(), "--module") for path, _, text in pairs}
    except RequestError as error:
        raise UsageError(str(error)) from None


def report(build_ids: BuildIds, coverage: Coverage) -> None:
    sys.stdout.flush()
    for line in (*build_ids.notes(), *coverage.lines()):
        print(printable(line), file=sys.stderr)
