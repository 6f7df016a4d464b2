"""A copy of `/proc/kallsyms`: the symbols of one boot of a kernel for which no vmlinux is at hand.

Each line is `ADDRESS TYPE NAME`, then `[MODULE]` for a module's symbol. No sizes are given.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from indexer.base.errors import MalformedError
from indexer.base.source import ByteSource
from indexer.base.text import to_text

_LINE = re.compile(r"\s*([0-9a-fA-F]{8,16})\s+(\S)\s+(\S+)(?:\s+\[(\S+)\])?\s*")
_CODE_TYPES = "tTwW"
# Labels for the ends and parts of the kernel's code, not functions.
_BOUNDARY = re.compile(r"_++(?:[se](?:init)?text|text|\w*text_(?:start|end)|init_(?:begin|end))")
_PAGE_SIZE = 4096


class KernelSymbol(NamedTuple):
    name: str
    address: int
    size: int  # up to the next symbol, or 0 if the symbol is not a function
    module: str  # "" for the kernel itself


def looks_like_kallsyms(head: bytes) -> bool:
    return _LINE.fullmatch(head.partition(b"\n")[0].decode("utf-8-sig", "replace")) is not None


def read_kallsyms(content: ByteSource) -> "Kallsyms":
    text = to_text(content.read(0, content.size)).removeprefix("\ufeff")
    return Kallsyms(text.splitlines())


class Kallsyms:
    def __init__(self, lines: Iterable[str]) -> None:
        rows = []
        for number, line in enumerate(lines, 1):
            if match := _LINE.fullmatch(line):
                rows.append((int(match[1], 16), match[2], match[3], match[4] or ""))
            elif line.strip():
                raise MalformedError(
                    f"line {number} is not ADDRESS TYPE NAME, as in /proc/kallsyms"
                )
        if not rows:
            raise MalformedError("it lists no symbols: copy /proc/kallsyms with cat")
        if not any(row[0] for row in rows):
            raise MalformedError(
                "every address is 0, because kernel.kptr_restrict hid them from whoever copied"
                " /proc/kallsyms: copy it as root, with that setting below 2"
            )
        rows.sort(key=lambda row: row[0])
        starts = [row[0] for row in rows]
        self.symbols = []
        for address, kind, name, module in rows:
            following = bisect_right(starts, address)
            end = (address | (_PAGE_SIZE - 1)) + 1  # a module's last function ends with its page
            if following < len(rows):
                is_same_module = rows[following][3] == module
                end = starts[following] if is_same_module else min(end, starts[following])
            is_function = kind in _CODE_TYPES and not _BOUNDARY.fullmatch(name)
            size = min(end, (1 << 64) - 1) - address if is_function else 0
            self.symbols.append(KernelSymbol(name, address, size, module))
        # Of several names at one address, the kernel lists the best first.
        self._functions = list({s.address: s for s in reversed(self.symbols) if s.size}.values())
        self._functions.reverse()
        self._starts = [symbol.address for symbol in self._functions]

    def function_at(self, address: int) -> KernelSymbol | None:
        position = bisect_right(self._starts, address) - 1
        if position >= 0 and address - self._starts[position] < self._functions[position].size:
            return self._functions[position]
        return None

    def address_of(self, name: str) -> int | None:
        """The address of a symbol of the kernel itself. Those of modules are ignored."""
        return next((s.address for s in self.symbols if s.name == name and not s.module), None)
