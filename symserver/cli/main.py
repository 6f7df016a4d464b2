"""The `symserver` command. It imports only the subcommand that runs."""

import argparse
import functools
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

from indexer.base.errors import Error, os_cause
from symserver.cli.console import INTERRUPTED, PIPE_CLOSED, UsageError, discard_stdout, warn
from symserver.start_up import claim_process, end_quickly, importing

# Each is a module in commands/ or compat/ with add_arguments(parser) and run(arguments, settings).
# One whose flags are not in argparse's style also has rewrite_arguments(words).
COMMANDS = {
    "index": "store the ELF files in files, trees and packages, then exit",
    "serve": "serve the store over HTTP, and keep paths indexed",
    "symbolize": "turn addresses into functions, lines and inline chains",
    "trace": "resolve the frames in crash text",
    "profile": "turn a profile into folded stacks, a flame graph or pprof",
    "backtrace": "print every thread's stack from a core",
    "doctor": "say why a program would show up as hex, and how to fix that",
    "slice": "save a small ELF file with only the DWARF that some addresses need",
    "debuginfod": "run the server with the flags of elfutils' debuginfod",
    "upload": "send files, trees and packages to a server",
    "token": "make, list and revoke access tokens",
    "gc": "delete the builds that retention no longer keeps",
    "pin": "keep builds from being deleted",
    "status": "show what the store holds",
    "verify": "check every stored file against its checksum",
    "migrate": "copy a store to another catalog and bucket, or back to a directory",
}
_SHARED_FLAGS = ("--config", "--data", "--catalog", "--blobs")


class _HasTextToShowError(Exception):
    pass


class _SilentParser(argparse.ArgumentParser):
    """Reads a command line that needs neither help nor a complaint. An ordinary parser imports
    `shutil` for the terminal's width and lays out its usage, whether or not it will show that."""

    def __init__(self, **options: Any) -> None:
        any_width = functools.partial(argparse.HelpFormatter, width=80)
        super().__init__(usage="unused", formatter_class=any_width, **options)

    def error(self, message: str) -> NoReturn:
        raise _HasTextToShowError

    def print_help(self, file: object = None) -> NoReturn:
        raise _HasTextToShowError


def main(argv: Sequence[str] | None = None) -> int:
    if argv is not None:
        return _run(list(argv))
    claim_process()
    return end_quickly(_run(sys.argv[1:]))


def _run(argv: list[str]) -> int:
    _replace_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with importing():
            from symserver.cli.config import load_settings

            arguments = _parse(argv)
        status: int = arguments.run(arguments, load_settings(arguments))
        sys.stdout.flush()
        return status
    except Error as error:
        warn(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as in `| head`
        discard_stdout()
        return PIPE_CLOSED
    except OSError as error:
        warn(f"{error.filename}: {os_cause(error)}" if error.filename else os_cause(error))
        return 1


def _replace_closed_streams() -> None:
    """A stream that the caller closed, as some crontabs do with `2>&-`, is None in Python."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 - open until the exit


def _exit_without_a_command(words: list[str]) -> NoReturn:
    """Prints the help, the version, or what is wrong with the first word."""
    top = argparse.ArgumentParser(
        prog="symserver",
        usage="symserver COMMAND [OPTIONS]",
        description="A symbol server. `symserver COMMAND --help` explains each command.",
        epilog="commands:\n" + "\n".join(f"  {name:<11}{what}" for name, what in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="store_true", help="print the version and exit")
    top.add_argument("command", nargs="?", choices=COMMANDS, help=argparse.SUPPRESS)
    if top.parse_args(words).version:
        from importlib.metadata import version

        print(f"symserver {version('symserver')}")
        top.exit()
    top.exit(2, top.format_help())


def _parse(argv: list[str]) -> argparse.Namespace:
    # The options that all commands share may also come before the command's name.
    shared: list[str] = []
    while len(argv) > 1 and argv[0].partition("=")[0] in _SHARED_FLAGS:
        width = 1 if "=" in argv[0] else 2
        shared, argv = shared + argv[:width], argv[width:]
    if not argv or (name := argv[0]) not in COMMANDS:
        _exit_without_a_command(argv[:1])
    words = getattr(_module_of(name), "rewrite_arguments", list)(shared + argv[1:])
    try:
        return command_parser(name, _SilentParser).parse_intermixed_args(words)
    except _HasTextToShowError:
        return command_parser(name).parse_intermixed_args(words)


def _module_of(name: str) -> ModuleType:
    package = "compat" if name == "debuginfod" else "commands"
    return importlib.import_module(f"symserver.cli.{package}.{name}")


def command_parser(
    name: str, kind: type[argparse.ArgumentParser] = argparse.ArgumentParser
) -> argparse.ArgumentParser:
    from symserver.cli.config import add_setting_flags

    command = _module_of(name)
    parser = kind(
        prog=f"symserver {name}",
        description=command.__doc__,
        allow_abbrev=False,  # an abbreviation would break when a later flag shares it
        conflict_handler="resolve",
    )
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    add_setting_flags(parser, "--data DIR", "--catalog URL", "--blobs URL")
    command.add_arguments(parser)
    parser.set_defaults(run=command.run)
    return parser
