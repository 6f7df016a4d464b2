"""The formats of GNU addr2line's input and output."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from indexer.base.text import path_text
from symserver.wire.request import Address
from symserver.wire.response import Frame, Result
from symserver.wire.typed_symbols import parse_symbol, split_items

_HEX = re.compile(r"(?:0[xX])?([0-9a-fA-F]+)")
_SYMBOL = re.compile(r"([A-Za-z_.$][!-*,-~]*)\s*(?:\+(0[xX][0-9a-fA-F]+|0[0-7]*|[0-9]{1,20}))?")
_SOURCE_NAME = re.compile(r"::|[(<\[]|[^\0-~]")
_OCTAL_OFFSET = re.compile(r"\+ ?(0[0-7]{1,20})$")
_CXX_NAME = re.compile(r"_Z(?!.*17h[0-9a-f]{16}E)")  # but not Rust's, which end in a hash
_LARGEST = (1 << 64) - 1


def parse_integer(text: str) -> int:
    """Reads an integer as C does, where a leading 0 means octal."""
    return int(text, 8) if re.fullmatch("0[0-7]+", text) else int(text, 0)


def parse_question(line: str) -> int | Address | None:
    """None for a line that is neither an address nor a symbol, such as the comma perf sends."""
    line = line.strip()
    # GNU reads only linkage names, and would take `crash::now()` for the address 0xc.
    item = next(iter(split_items(line)), "") if _SOURCE_NAME.search(line) else ""
    if _SOURCE_NAME.search(item) and (typed := parse_symbol(path_text(item))):
        octal = _OCTAL_OFFSET.search(item)
        return replace(typed, offset=int(octal[1], 8)) if octal else typed
    number = _HEX.match(line)
    if number and (line[0].isdigit() or "+" not in line):
        return min(int(number[1], 16), _LARGEST)
    if symbol := _SYMBOL.match(line):
        return Address(symbol=symbol[1], offset=min(parse_integer(symbol[2] or "0"), _LARGEST))
    return None


def _function(frame: Frame) -> str:
    name = frame.function or "??"
    if _CXX_NAME.match(frame.linkage_name or ""):  # GNU closes nested templates with "> >"
        return re.sub(r"(?<!operator)>(?=>)", "> ", name)
    return name


def format_result(result: Result, flags: str, *, is_64: bool) -> Iterator[str]:
    """`flags` holds the letters that were given."""
    is_pretty = "p" in flags
    margin = ""
    if "a" in flags:
        address = f"0x{int(result.address or '0', 16):0{16 if is_64 else 8}x}"
        if is_pretty:
            margin = f"{address}: "
        else:
            yield address
    parts = [("??", " ", "??:0")]
    if result.frames:
        parts = []
        for frame in result.frames if "i" in flags else result.frames[:1]:
            file = os.path.basename(frame.file or "") if "s" in flags else frame.file
            parts.append((_function(frame), " at ", f"{file or '??'}:{frame.line or '?'}"))
    for function, joint, place in parts:
        if is_pretty:
            yield margin + (function + joint if "f" in flags else "") + place
            margin = " (inlined by) "
        else:
            yield from (function, place) if "f" in flags else (place,)
