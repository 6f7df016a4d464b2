"""Hex addresses and symbols, as people type and paste them."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, cast

from indexer.base.errors import MalformedError
from indexer.base.text import arriving_lines, path_text
from symserver.cli.console import UsageError, warn
from symserver.wire.build_id import parse_build_id
from symserver.wire.request import Address, Module
from symserver.wire.response import ModuleResult

Place: TypeAlias = int | Address
Ask: TypeAlias = Callable[[Sequence[Place]], ModuleResult]

_ADDRESS = re.compile(r"(?:0[xX])?0*([0-9a-fA-F]{1,16})")
# A # before a digit is no comment: it starts a pasted backtrace's line, which must be reported.
_COMMENT = re.compile(r"#(?![0-9]).*")
_SEPARATORS = re.compile(r"[\s,;]+")
_INVISIBLE = r"[\x1a\ufeff\u200b]"


def add_kind_arguments(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    """Returns the group of flags that each say what the addresses count from."""
    parser.add_argument(
        "--return-addresses",
        action="store_true",
        help="the addresses are return addresses, so look each up one byte earlier",
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--kind",
        choices=("virtual", "file_offset", "image_offset"),
        default="virtual",
        help="what the addresses count from (default: virtual, as in the ELF file)",
    )
    kind.add_argument(
        "--load-bias",
        metavar="HEX",
        help="the addresses are from a process that loaded the file with this bias",
    )
    return kind


def module_of(arguments: argparse.Namespace) -> Module:
    """The module that the flags describe, with no addresses yet. Raises if a flag is malformed."""
    build_id, bias = arguments.build_id, arguments.load_bias
    return Module(
        "" if build_id is None else parse_build_id(build_id.strip(), "--build-id"),
        [],
        kind=arguments.kind if bias is None else "runtime",
        load_bias=None if bias is None else parse_address(bias),
        return_addresses=arguments.return_addresses,
    )


def parse_address(word: str) -> int:
    match = _ADDRESS.fullmatch(word.strip("\"' "))
    if not match:
        raise MalformedError(_complaint(word))
    return int(match[1], 16)


def _complaint(word: str, alternative: str = "") -> str:
    hint = "; a file goes after -e" if os.path.isfile(word) else ""
    return f"{word[:80]!r} is not a hex address of up to 64 bits{alternative}{hint}"


def spell(place: Place) -> str:
    if isinstance(place, int):
        return hex(place)
    return f"{place.symbol}+{int(place.offset):#x}" if place.offset else f"{place.symbol}"


class AddressInput:
    """Reads addresses and symbols. With no `ask`, it takes only addresses.

    A word such as `main` may as well be a mistake or a list's heading. So it counts as a symbol
    only if `ask` shows that the build has it, and is bad input otherwise.
    """

    def __init__(self, ask: Ask | None) -> None:
        self.has_failed = False
        self._ask = ask
        self._is_symbol: dict[str, bool] = {}

    def arguments(self, words: list[str], *, may_be_empty: bool) -> list[Place]:
        """One argument may hold many addresses, as "$(cat addresses)" does."""
        places = []
        for word, parsed in zip(words, self._parse(words), strict=True):
            if isinstance(parsed, str):
                raise UsageError(parsed)
            if not parsed and not may_be_empty:
                raise UsageError(_complaint(word))
            places += parsed
        return places

    def batches(self) -> Iterator[list[Place]]:
        """Warns of a bad line and skips it, which is safe since each result shows its address."""
        number = 0
        for lines in arriving_lines(cast(io.BufferedIOBase, sys.stdin.buffer)):
            places = []
            for parsed in self._parse(lines):
                number += 1
                if isinstance(parsed, str):
                    warn(f"standard input, line {number}: {parsed}")
                    self.has_failed = True
                else:
                    places += parsed
            if places:
                yield places

    def _parse(self, lines: list[str]) -> list[list[Place] | str]:
        """Returns what each line holds, or what is wrong with it."""
        parsed: list[list[Place] | str] = []
        doubtful: list[tuple[int, str]] = []
        for number, line in enumerate(lines):
            line = _COMMENT.sub("", line)
            words = [_ADDRESS.fullmatch(word) for word in _SEPARATORS.split(line) if word]
            if all(words):
                parsed.append([int(word[1], 16) for word in words if word])
                continue
            try:
                places = self._places(line)
            except MalformedError as error:
                parsed.append(str(error))
            else:
                parsed.append(places)
                doubtful += [(number, word) for word in map(_bare_word, places) if word]
        self._look_for({word for _, word in doubtful})
        for number, word in reversed(doubtful):
            if not self._is_symbol[word]:
                parsed[number] = _complaint(word, ", or a known symbol of this build")
        return parsed

    def _places(self, line: str) -> list[Place]:
        # Compiling its patterns takes longer than a lookup, and plain addresses do without them.
        from symserver.wire.typed_symbols import parse_symbol, split_items

        return [
            (self._ask and parse_symbol(path_text(item).strip("\"'"))) or parse_address(item)
            for item in split_items(re.sub(_INVISIBLE, " ", line))
        ]

    def _look_for(self, words: set[str]) -> None:
        if self._ask and (new := sorted(words - self._is_symbol.keys())):
            answer = self._ask([Address(symbol=word) for word in new])
            for word, result in zip(new, answer.results, strict=True):
                self._is_symbol[word] = bool(result.address) or "ambiguous_symbol" in result.reasons


def _bare_word(place: Place) -> str | None:
    if isinstance(place, int) or place.offset is not None or "::" in (place.symbol or ""):
        return None
    return place.symbol
