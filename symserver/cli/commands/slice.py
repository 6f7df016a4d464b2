"""Saves a small ELF file with only the DWARF that these addresses need. eu-addr2line,
llvm-symbolizer and addr2line answer from it as from the whole debug file. An address is hex, with
or without 0x, or a symbol such as main+4. They come from the arguments or else from standard input.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from indexer.base.errors import Error, MalformedError, UpstreamError
from symserver.cli.addresses import AddressInput, Place, add_kind_arguments, module_of
from symserver.cli.asking import (
    add_server_argument,
    build_id_of_file,
    open_local,
    open_server,
    open_symbolizer,
    server_urls,
)
from symserver.cli.console import UsageError, warn
from symserver.settings import Settings
from symserver.wire.errors import RequestError, ServerError
from symserver.wire.exports import Slice
from symserver.wire.request import Module
from symserver.wire.response import ModuleResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "addresses",
        nargs="*",
        metavar="ADDRESS",
        help="a hex address or a symbol (default: from stdin)",
    )
    build = parser.add_mutually_exclusive_group(required=True)
    build.add_argument("--build-id", metavar="ID", help="the build-id of the build to look in")
    build.add_argument("-e", "--exe", metavar="FILE", help="take the build-id from this file")
    parser.add_argument(
        "-o", "--output", metavar="FILE", required=True, help="where to save it; - is stdout"
    )
    add_server_argument(parser)
    add_kind_arguments(parser)


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    _check_output(arguments.output, arguments.exe)
    try:
        module = module_of(arguments)
    except (RequestError, MalformedError) as error:
        raise UsageError(str(error)) from None
    module.build_id = module.build_id or build_id_of_file(arguments.exe)

    def ask(places: Sequence[Place]) -> ModuleResult:
        with open_symbolizer(settings) as symbolizer:
            return symbolizer.symbolize([replace(module, addresses=places)])[0]

    typed = AddressInput(ask)
    addresses = typed.arguments(arguments.addresses, may_be_empty=True)
    if not arguments.addresses:
        addresses = [address for batch in typed.batches() for address in batch]
    if not addresses:
        raise UsageError("give at least one ADDRESS")
    module.addresses = addresses
    if urls := server_urls(settings):
        made = _from_servers(urls, settings, module)
    else:
        with open_local(settings) as local:
            made = local.slice(module)
    if arguments.output == "-":
        sys.stdout.buffer.write(made.data)
    else:
        Path(arguments.output).write_bytes(made.data)
    if made.reasons:
        warn(f"the slice is incomplete: {', '.join(made.reasons)}: {made.hint}")
    return int(typed.has_failed)


def _check_output(output: str, program: str | None) -> None:
    if "" in (output, program):
        raise UsageError("-o and -e need the name of a file")
    if output == "-" and sys.stdout.isatty():
        raise UsageError("a slice is not text: redirect standard output, or give -o FILE")
    if program and Path(output).exists() and Path(output).samefile(program):
        raise UsageError(f"-o would overwrite {program}")


def _from_servers(urls: list[str], settings: Settings, module: Module) -> Slice:
    errors: list[Error] = []
    for url in urls:
        try:
            with open_server(url, settings) as remote:
                return remote.slice(module)
        except (RequestError, ServerError, UpstreamError) as error:
            errors.append(error)
    # A server that failed may have the build, so its error goes before another's "missing".
    raise next((error for error in errors if not isinstance(error, RequestError)), errors[0])
