"""Prints the inline chain of each address, innermost frame first. An address is hex, with or
without 0x, or a symbol such as main+4. They come from the arguments or else from standard input."""

import argparse
import contextlib
import io
import sys
from collections.abc import Iterator, Sequence
from typing import cast

from msgspec.structs import replace

from indexer.base.errors import MalformedError
from indexer.base.text import arriving_lines
from symserver.cli.addresses import AddressInput, Ask, Place, add_kind_arguments, module_of, spell
from symserver.cli.asking import (
    add_server_argument,
    open_file_symbolizer,
    open_symbolizer,
    read_kallsyms_file,
)
from symserver.cli.console import UsageError, say, say_json, warn_once
from symserver.cli.frame_details import detail_lines
from symserver.settings import Settings
from symserver.start_up import importing
from symserver.wire.errors import RequestError
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import MOST_SOURCE_LINES
from symserver.wire.response import Frame, ModuleResult, Response, Result

_ADDR2LINE_FLAGS = {
    ("-a", "--addresses"): "print each address first",
    ("-f", "--functions"): "print function names",
    ("-i", "--inlines"): "print the callers of inlined code",
    ("-C", "--demangle"): "demangle the names",
    ("-p", "--pretty-print"): "print each frame on one line",
    ("-s", "--basenames"): "print files without their directories",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "addresses",
        nargs="*",
        metavar="ADDRESS",
        help="a hex address or a symbol (default: from stdin)",
    )
    build = parser.add_mutually_exclusive_group()
    build.add_argument("--build-id", metavar="ID", help="the build-id of the build to look in")
    build.add_argument("-e", "--exe", metavar="FILE", help="the binary, stripped or not")
    add_server_argument(parser)
    add_kind_arguments(parser).add_argument(
        "--kallsyms",
        metavar="FILE",
        help="kernel addresses, with a copy of that boot's /proc/kallsyms; the build is optional",
    )
    parser.add_argument(
        "--no-demangle", action="store_true", help="print linkage names, as they are in the file"
    )
    parser.add_argument("--json", action="store_true", help="print what POST /symbolize answers")
    parser.add_argument(
        "--variables", action="store_true", help="list each frame's parameters and locals"
    )
    parser.add_argument(
        "--source-lines",
        type=int,
        default=0,
        metavar="N",
        help="show N source lines on each side of each frame's line",
    )
    group = parser.add_argument_group("with any of these, input and output are GNU addr2line's")
    for names, text in _ADDR2LINE_FLAGS.items():
        group.add_argument(
            *names, dest="addr2line", action="append_const", const=names[0][1], help=text
        )


def rewrite_arguments(words: list[str]) -> list[str]:
    """Drops the style from addr2line's --demangle=STYLE: each name's prefix shows its style."""
    return ["--demangle" if word.startswith("--demangle=") else word for word in words]


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    flags = "".join(arguments.addr2line or [])
    try:
        module = module_of(arguments)
    except (RequestError, MalformedError) as error:
        raise UsageError(str(error)) from None
    _check(arguments)
    file = None
    if arguments.exe:
        with importing():
            from symserver.local_files.local_file import read_local_file

        file = read_local_file(arguments.exe)
    kallsyms = read_kallsyms_file(arguments.kallsyms) if arguments.kallsyms else None
    files = None
    with contextlib.ExitStack() as stack:
        symbolizer: SymbolProvider
        if module.build_id and not flags:
            symbolizer = stack.enter_context(open_symbolizer(settings))
        else:
            files = open_file_symbolizer(settings, outlives_server=bool(flags))
            symbolizer = stack.enter_context(files)
            if file is not None:
                module.build_id = files.add(file)
        if kallsyms is not None:
            from symserver.process.kernel import KernelSymbolizer

            symbolizer = KernelSymbolizer(kallsyms, symbolizer)
        statuses = set()

        def ask(addresses: Sequence[Place]) -> ModuleResult:
            [answer] = symbolizer.symbolize(
                [replace(module, addresses=addresses)],
                demangle=not arguments.no_demangle and (not flags or "C" in flags),
                variables=arguments.variables,
                source_lines=arguments.source_lines,
            )
            statuses.add(answer.status)
            return answer

        typed = AddressInput(None if arguments.kallsyms else ask)
        given = [] if flags else typed.arguments(arguments.addresses, may_be_empty=False)
        batches = iter([given]) if given else typed.batches()
        if flags:
            _answer_as_addr2line(ask, arguments, flags, is_64=file is None or file.is_64)
        elif arguments.json:
            say_json(Response(modules=[ask([address for batch in batches for address in batch])]))
        else:
            for addresses in batches:
                _print(addresses, ask(addresses), wants_source=arguments.source_lines > 0)
    has_failed = typed.has_failed or (files is not None and files.has_failed)
    return int(has_failed or bool(statuses - {"found", "missing"}))


def _check(arguments: argparse.Namespace) -> None:
    if arguments.exe == "":
        raise UsageError("-e needs the name of a file")
    if arguments.build_id is None and arguments.exe is None and arguments.kallsyms is None:
        raise UsageError("say which build the addresses are in, with --build-id ID or -e FILE")
    if not 0 <= arguments.source_lines <= MOST_SOURCE_LINES:
        raise UsageError(f"--source-lines must be a number from 0 to {MOST_SOURCE_LINES}")
    if arguments.addr2line and (arguments.json or arguments.variables or arguments.source_lines):
        raise UsageError("addr2line's flags do not go with --json, --variables or --source-lines")


def _answer_as_addr2line(
    ask: Ask, arguments: argparse.Namespace, flags: str, *, is_64: bool
) -> None:
    """Answers every line, even a bad one, since the program at the other end counts answers."""
    from symserver.cli.compat import addr2line

    stdin = cast(io.BufferedIOBase, sys.stdin.buffer)
    for lines in [arguments.addresses] if arguments.addresses else arriving_lines(stdin):
        questions = [addr2line.parse_question(line) for line in lines]
        if arguments.kallsyms:  # a lookup through kallsyms takes only addresses
            questions = [q if isinstance(q, int) else None for q in questions]
        results: Iterator[Result] = iter([])
        if asked := [question for question in questions if question is not None]:
            answer = ask(asked)
            results = iter(answer.results)
            _warn_of_module(answer)
        for question in questions:
            result = Result(frames=[]) if question is None else next(results)
            for line in addr2line.format_result(result, flags, is_64=is_64):
                say(line)
        sys.stdout.flush()


def _print(asked: Sequence[Place], answer: ModuleResult, *, wants_source: bool) -> None:
    for place, result in zip(asked, answer.results, strict=True):
        for line in _lines(place, result):
            say(line)
    sys.stdout.flush()
    _warn_of_module(answer)
    for result in answer.results:
        if result.reasons and result.hint and not answer.hint:
            warn_once(f"{result.reasons[0]}: {result.hint}")
    if wants_source:
        for frame in (frame for result in answer.results for frame in result.frames):
            if frame.line and not frame.source:
                warn_once(f"{frame.file}: the source is not stored")


def _warn_of_module(answer: ModuleResult) -> None:
    if answer.hint:
        warn_once(": ".join(filter(None, [answer.build_id, answer.status, answer.hint])))


def _lines(asked: Place, result: Result) -> Iterator[str]:
    margin = f"{result.address or spell(asked)}  "
    note = f" [{', '.join(result.reasons)}]" if result.reasons else ""
    for frame in result.frames or [Frame(inlined=False)]:
        place = ":".join(str(part) for part in (frame.file, frame.line, frame.column) if part)
        text = (frame.function or "??") + (f" at {place}" if place else "")
        yield margin + text + (" (inlined)" if frame.inlined else note)
        margin = " " * len(margin)
        for detail in detail_lines(frame):
            yield f"{margin}  {detail}"
