"""Answers the commands that are sent to the stand-in for llvm-symbolizer."""

import argparse
import contextlib
import os
import re
import sys

from indexer.base.errors import Error, os_cause
from indexer.base.text import printable
from symserver.cli.asking import open_file_symbolizer
from symserver.cli.compat.llvm_protocol import (
    Command,
    Style,
    find_variable,
    format_code,
    format_data,
    parse_command,
)
from symserver.cli.config import load_settings
from symserver.cli.console import warn_once
from symserver.local_files.file_symbolizer import FileSymbolizer
from symserver.local_files.local_file import LocalFile, read_local_file
from symserver.settings import Settings
from symserver.wire.build_id import parse_build_id
from symserver.wire.request import Module
from symserver.wire.response import Frame

_DEFAULT_TIMEOUT = 30


def answer_all(arguments: argparse.Namespace) -> None:
    style = Style(
        functions=arguments.functions != "none",
        inlines=arguments.inlines,
        addresses=arguments.addresses,
        pretty=arguments.pretty_print,
        basenames=arguments.basenames,
        is_gnu=arguments.output_style == "GNU",
    )
    module = arguments.obj or (arguments.build_id and f"BUILDID:{arguments.build_id}")
    with open_file_symbolizer(_settings(), outlives_server=True, deadline=_timeout()) as symbolizer:
        session = _Session(symbolizer, style, demangle=arguments.demangle)
        for line in arguments.commands or map(os.fsdecode, sys.stdin.buffer):
            lines = session.answer(parse_command(line, module)) + [""] * (not style.is_gnu)
            sys.stdout.buffer.write("".join(f"{printable(t)}\n" for t in lines).encode())
            sys.stdout.buffer.flush()


class _Session:
    def __init__(self, symbolizer: FileSymbolizer, style: Style, *, demangle: bool) -> None:
        self._symbolizer = symbolizer
        self._style = style
        self._demangle = demangle
        self._files: dict[str, LocalFile] = {}

    def answer(self, command: Command) -> list[str]:
        """Whatever goes wrong, there is an answer of the right shape."""
        if command.kind == "FRAME":  # its answer needs sizes and tags, which no server gives
            return ["??"]
        frames: list[Frame] = []
        variable = None
        try:
            if command.address is None or not command.module:
                _warn(f"expected MODULE ADDRESS, not {command.line[:200]!r}")
            elif command.kind == "CODE":
                frames = self._frames(command.module, command.address)
            elif not command.module.startswith("BUILDID:"):
                variable = find_variable(
                    self._file(command.module), command.address, demangle=self._demangle
                )
        except OSError as error:
            _warn(f"{command.module}: {os_cause(error)}")
        except Exception as error:  # even after a bug here, the sanitizer must finish its report
            _warn(str(error) or type(error).__name__)
        if command.kind == "DATA":
            return format_data(variable)
        return format_code(command.address, frames, self._style)

    def _file(self, module: str) -> LocalFile:
        if module not in self._files:
            self._files[module] = read_local_file(module.removeprefix("FILE:"))
        return self._files[module]

    def _frames(self, module: str, address: int) -> list[Frame]:
        if module.startswith("BUILDID:"):
            key = parse_build_id(module.removeprefix("BUILDID:"))
        else:
            key = self._symbolizer.add(self._file(module))
        [answer] = self._symbolizer.symbolize([Module(key, [address])], demangle=self._demangle)
        if answer.status != "found":
            _warn(f"{module}: {answer.status}: {answer.hint}")
        return answer.results[0].frames


def _warn(message: str) -> None:
    with contextlib.suppress(OSError):  # the answers must go on even if stderr is broken
        warn_once(message)


def _settings() -> Settings:
    try:
        return load_settings(argparse.Namespace(config=None))
    except Error as error:
        _warn(f"{error}; answering from the files on this machine")
        # The broken settings may have named a private server, so public ones must not be asked.
        os.environ.pop("DEBUGINFOD_URLS", None)
        return Settings()


def _timeout() -> float:
    given = os.environ.get("DEBUGINFOD_TIMEOUT", "").strip()
    return int(given) if re.fullmatch("[1-9][0-9]{0,5}", given) else _DEFAULT_TIMEOUT
