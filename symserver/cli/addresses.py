"""Hex addresses as people type and paste them."""

import io
import re
import sys
from collections.abc import Iterator
from typing import cast

from indexer.base.errors import MalformedError
from symserver.cli.console import warn
from symserver.cli.text_input import arriving_lines

_ADDRESS = re.compile(r"(?:0[xX])?0*([0-9a-fA-F]{1,16})")
# "#0 0x4011d6 in main" is a pasted backtrace, and must not vanish without a word.
_COMMENT = re.compile(r"#(?![0-9]).*")
_SEPARATORS = re.compile(r"[\s,;\x1a\ufeff\u200b]+")


def parse_address(word: str) -> int:
    match = _ADDRESS.fullmatch(word.strip("\"' "))
    if not match:
        raise MalformedError(f"{word[:80]!r} is not a hex address of up to 64 bits")
    return int(match[1], 16)


def parse_line(line: str) -> list[int]:
    return [parse_address(word) for word in _SEPARATORS.split(_COMMENT.sub("", line)) if word]


class AddressInput:
    has_failed = False

    def batches(self) -> Iterator[list[int]]:
        """A bad line is named and skipped. Each result shows its address, so none can shift."""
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
