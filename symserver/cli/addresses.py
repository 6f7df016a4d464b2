"""Hex addresses as people type and paste them."""

import argparse
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import cast

from indexer.base.errors import MalformedError
from indexer.base.text import arriving_lines
from symserver.cli.console import warn
from symserver.wire.build_id import parse_build_id
from symserver.wire.request import Module

_ADDRESS = re.compile(r"(?:0[xX])?0*([0-9a-fA-F]{1,16})")
# A # before a digit is no comment: it starts a pasted backtrace's line, which must be reported.
_COMMENT = re.compile(r"#(?![0-9]).*")
_SEPARATORS = re.compile(r"[\s,;\x1a\ufeff\u200b]+")


def add_kind_arguments(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    """Returns the group of flags that each say what the addresses count from."""
    parser.add_argument("--return-addresses", action="store_true", help="look up one byte earlier")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--kind",
        choices=("virtual", "file_offset", "image_offset"),
        default="virtual",
        help="what the addresses count from (default: virtual, as in the ELF file)",
    )
    kind.add_argument("--load-bias", metavar="HEX", help="run-time addresses, moved by this much")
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
        hint = "; a file goes after -e" if os.path.isfile(word) else ""
        raise MalformedError(f"{word[:80]!r} is not a hex address of up to 64 bits{hint}")
    return int(match[1], 16)


def parse_line(line: str) -> list[int]:
    return [parse_address(word) for word in _SEPARATORS.split(_COMMENT.sub("", line)) if word]


class AddressInput:
    has_failed = False

    def batches(self) -> Iterator[list[int]]:
        """Warns of a bad line and skips it, which is safe since each result shows its address."""
        number = 0
        for lines in arriving_lines(cast(io.BufferedIOBase, sys.stdin.buffer)):
            addresses = []
            for line in lines:
                number += 1
                try:
                    addresses += parse_line(line)
                except MalformedError as error:
                    warn(f"standard input, line {number}: {error}")
                    self.has_failed = True
            if addresses:
                yield addresses
