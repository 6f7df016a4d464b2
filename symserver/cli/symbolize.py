"""Prints the inline chain of each address, innermost frame first. Addresses are hex, with or
without 0x, from the arguments or else from standard input."""

import argparse
import contextlib
import sys
from collections.abc import Iterator

from indexer.base.errors import MalformedError
from symserver.cli.addresses import AddressInput, parse_address, parse_line
from symserver.cli.asking import (
    add_server_argument,
    build_id_of_file,
    open_symbolizer,
    read_kallsyms_file,
)
from symserver.cli.config import Settings
from symserver.cli.console import UsageError, say, say_json, warn
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError
from symserver.wire.request import Module
from symserver.wire.response import Frame, ModuleResult, Response, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("addresses", nargs="*", metavar="ADDRESS")
    build = parser.add_mutually_exclusive_group()
    build.add_argument("--build-id", metavar="ID")
    build.add_argument("-e", "--exe", metavar="FILE", help="take the build-id from this file")
    add_server_argument(parser)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--kind",
        choices=("virtual", "file_offset", "image_offset"),
        default="virtual",
        help="what the addresses count from (default: virtual, as in the ELF file)",
    )
    kind.add_argument("--load-bias", metavar="HEX", help="run-time addresses, moved by this much")
    kind.add_argument(
        "--kallsyms",
        metavar="FILE",
        help="kernel addresses, with a copy of that boot's /proc/kallsyms; the build is optional",
    )
    parser.add_argument("--return-addresses", action="store_true", help="look up one byte earlier")
    parser.add_argument("--no-demangle", action="store_true", help="print linkage names")
    parser.add_argument("--json", action="store_true", help="print what POST /symbolize answers")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    build_id = load_bias = None
    try:
        if arguments.build_id is not None:
            build_id = parse_build_id(arguments.build_id.strip(), "--build-id")
        if arguments.load_bias is not None:
            load_bias = parse_address(arguments.load_bias)
        # "$(cat addresses)" is one argument. An empty one is an error, not a wish to read stdin.
        given = [
            a for word in arguments.addresses for a in parse_line(word) or [parse_address(word)]
        ]
    except (RequestError, MalformedError) as error:
        raise UsageError(str(error)) from None
    if arguments.exe == "":
        raise UsageError("-e needs the name of a file")
    if build_id is None and arguments.exe is None and arguments.kallsyms is None:
        raise UsageError("say which build the addresses are in, with --build-id ID or -e FILE")
    build_id = build_id or (build_id_of_file(arguments.exe) if arguments.exe else "")
    kallsyms = read_kallsyms_file(arguments.kallsyms) if arguments.kallsyms else None
    typed = AddressInput()
    batches = iter([given]) if given else typed.batches()
    if arguments.json:
        batches = iter([[address for batch in batches for address in batch]])
    hints: set[str] = set()
    has_failed = False
    with contextlib.ExitStack() as stack:
        symbolizer = stack.enter_context(open_symbolizer(settings)) if build_id else None
        if kallsyms is not None:
            from symserver.traces.kernel import KernelSymbolizer

            symbolizer = KernelSymbolizer(kallsyms, symbolizer)
        assert symbolizer is not None
        for addresses in batches:
            module = Module(
                build_id,
                addresses,
                kind=arguments.kind if load_bias is None else "runtime",
                load_bias=load_bias,
                return_addresses=arguments.return_addresses,
            )
            [answer] = symbolizer.symbolize([module], demangle=not arguments.no_demangle)
            has_failed |= answer.status not in ("found", "missing")
            if arguments.json:
                say_json(Response(modules=[answer]))
            else:
                _print(answer, hints)
    return int(has_failed or typed.has_failed)


def _print(answer: ModuleResult, hints: set[str]) -> None:
    for result in answer.results:
        for line in _lines(result):
            say(line)
    sys.stdout.flush()
    if answer.hint:
        wanted = [f"{answer.build_id}: {answer.status}: {answer.hint}"]
    else:
        wanted = [f"{r.reasons[0]}: {r.hint}" for r in answer.results if r.reasons and r.hint]
    for hint in wanted:
        if hint not in hints:
            hints.add(hint)
            warn(hint)


def _lines(result: Result) -> Iterator[str]:
    margin = f"{result.address}  "
    note = f" [{', '.join(result.reasons)}]" if result.reasons else ""
    for frame in result.frames or [Frame(inlined=False)]:
        place = ":".join(str(part) for part in (frame.file, frame.line, frame.column) if part)
        text = (frame.function or "??") + (f" at {place}" if place else "")
        yield margin + text + (" (inlined)" if frame.inlined else note)
        margin = " " * len(margin)
