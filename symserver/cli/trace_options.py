"""The options and the closing summary that `trace`, `profile` and `backtrace` share."""

import argparse
import sys

from indexer.base.text import printable
from symserver.cli.asking import add_server_argument
from symserver.cli.console import UsageError
from symserver.process.choices import parse_given_builds
from symserver.process.coverage import Coverage
from symserver.process.identification import BuildFinder
from symserver.wire.errors import RequestError
from symserver.wire.provider import SymbolProvider


def add_trace_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_argument(parser)
    parser.add_argument(
        "--module",
        action="append",
        default=[],
        dest="modules",
        metavar="PATH=ID",
        help="the build of a module that has no id in the input: a build-id, version or package",
    )


def given_modules(arguments: argparse.Namespace) -> dict[str, str]:
    try:
        return parse_given_builds(arguments.modules, "--module")
    except RequestError as error:
        raise UsageError(str(error)) from None


def build_finder(symbolizer: SymbolProvider, given: dict[str, str]) -> BuildFinder:
    try:
        return BuildFinder(symbolizer, given, may_open_files=True)
    except RequestError as error:
        raise UsageError(f"--module {error}") from None


def report(finder: BuildFinder, coverage: Coverage) -> None:
    sys.stdout.flush()
    for line in (*finder.notes(), *coverage.lines()):
        print(printable(line), file=sys.stderr)
