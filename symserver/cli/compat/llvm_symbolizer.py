"""Speaks llvm-symbolizer's line protocol, so that it can be a sanitizer's ASAN_SYMBOLIZER_PATH.
The server or store is the one in SYMSERVER_SERVER, SYMSERVER_DATA or DEBUGINFOD_URLS."""

import argparse
import os
import sys
from collections.abc import Sequence

from symserver.cli.console import INTERRUPTED, discard_stdout
from symserver.start_up import claim_process, end_quickly, importing

_OLD_SPELLINGS = {
    "--functions": "--functions=linkage",
    "-f": "--functions=linkage",
    "-demangle=true": "--demangle",
    "-demangle=false": "--no-demangle",
    "--inlining=true": "--inlines",
    "--inlining=false": "--no-inlines",
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is not None:
        return _run(argv)
    claim_process()
    return end_quickly(_run(sys.argv[1:]))


def _run(argv: Sequence[str]) -> int:
    if sys.stderr is None:  # warnings would otherwise go to stdout, among the answers
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115 - open until the exit
    arguments = make_parser().parse_intermixed_args([_OLD_SPELLINGS.get(w, w) for w in argv])
    try:
        with importing():
            from symserver.cli.compat.llvm_session import answer_all

        answer_all(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the program has died
        discard_stdout()
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="llvm-symbolizer-symserver", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add(
        "commands",
        nargs="*",
        metavar="COMMAND",
        help="a request to answer (default: each line of stdin)",
    )
    build = parser.add_mutually_exclusive_group()
    build.add_argument(
        "-e", "--obj", "--exe", metavar="FILE", help="the binary that the addresses are in"
    )
    build.add_argument("--build-id", metavar="ID", help="the build that the addresses are in")
    add(
        "-a", "--addresses", "--print-address", action="store_true", help="print each address first"
    )
    add("-C", "--demangle", action="store_true", default=True, help="demangle names (the default)")
    add("--no-demangle", dest="demangle", action="store_false", help="print linkage names")
    add("-f", dest="functions", action="store_const", const="linkage", help=argparse.SUPPRESS)
    add("--functions", choices=("linkage", "none"), help="whether to print function names")
    add(
        "-i",
        "--inlines",
        "--inlining",
        action="store_true",
        default=True,
        help="print the callers of inlined code (the default)",
    )
    add(
        "--no-inlines",
        dest="inlines",
        action="store_false",
        help="print only one frame for each address",
    )
    add("-p", "--pretty-print", action="store_true", help="print each frame on one line")
    add("-s", "--basenames", action="store_true", help="print files without their directories")
    add("--output-style", choices=("LLVM", "GNU"), help="the output format (default: LLVM)")
    add("--default-arch", metavar="ARCH", help="ignored: an ELF file has one architecture")
    add("--debuginfod", action="store_true", help="ignored: servers are always asked")
    return parser
