"""The lines that llvm-symbolizer reads and writes."""

import functools
import os
import re
from typing import NamedTuple

from indexer.base.text import to_text
from indexer.elf.file import SHT_DYNSYM, SHT_SYMTAB
from indexer.elf.local import open_elf
from indexer.elf.symbols import Symbol, read_symbols
from symserver.cli.compat.addr2line import parse_integer
from symserver.local_files.local_file import LocalFile
from symserver.wire.response import Frame

_KIND = re.compile(r"(?:(CODE|DATA|FRAME)\s+)?(.*)", re.DOTALL)
_MODULE = re.compile(r"""(FILE:|BUILDID:)?(?:"(.*)"|'(.*)'|(\S+))\s+(.*)""")
_NUMBER = re.compile(r"0[xX]0*[0-9a-fA-F]{1,16}|0[0-7]{0,21}|[1-9][0-9]{0,19}")


class Command(NamedTuple):
    line: str
    kind: str
    module: str | None  # a path, or with a prefix FILE: or BUILDID:
    address: int | None


class Style(NamedTuple):
    functions: bool
    inlines: bool
    addresses: bool
    pretty: bool
    basenames: bool
    is_gnu: bool


class Global(NamedTuple):
    name: str
    address: int
    size: int


def parse_command(line: str, module: str | None) -> Command:
    """`module` comes from the flags. If they name none, the line must start with one."""
    line = line.strip()
    match = _KIND.fullmatch(line)
    assert match is not None
    kind, rest = match.groups()
    if not module and (named := _MODULE.fullmatch(rest)):
        module, rest = "".join(filter(None, named.groups()[:-1])), named[5]
    address = parse_integer(rest) if _NUMBER.fullmatch(rest) else None
    return Command(line, kind or "CODE", module, address)


def format_code(address: int | None, frames: list[Frame], style: Style) -> list[str]:
    frames = frames or [Frame(inlined=False)]
    # Without inlines, the innermost line goes with the function that was not inlined.
    pairs = [(f, f) for f in frames] if style.inlines else [(frames[-1], frames[0])]
    lines, margin = [], ""
    if style.addresses and address is not None:
        if style.pretty:
            margin = f"{address:#x}: "
        else:
            lines.append(f"{address:#x}")
    for named, placed in pairs:
        file = os.path.basename(placed.file or "") if style.basenames else placed.file
        place = f"{file or '??'}:{placed.line or 0}"
        if not style.is_gnu:
            place += f":{placed.column or 0}"
        if not style.functions:
            lines.append(margin + place)
            margin = ""
        elif style.pretty:
            lines.append(f"{margin}{named.function or '??'} at {place}")
            margin = " (inlined by) "
        else:
            lines += [named.function or "??", place]
    return lines


def format_data(variable: Global | None) -> list[str]:
    name, address, size = variable or Global("??", 0, 0)
    return [name, f"{address} {size}", "??:?"]


def find_variable(file: LocalFile, address: int, *, demangle: bool) -> Global | None:
    """Looks in the local file's symbol table, since servers answer only for code."""
    from indexer.tables.demangle import Namer

    for raw, start, size, _, _ in _symbols(file.debug_file or file.path):
        if start <= address < start + size:
            name = to_text(raw)
            return Global(Namer().from_symbol(name).function if demangle else name, start, size)
    return None


@functools.lru_cache(maxsize=4)
def _symbols(path: str) -> list[Symbol]:
    with open_elf(path) as elf:
        table = elf.section_of_type(SHT_SYMTAB) or elf.section_of_type(SHT_DYNSYM)
        return read_symbols(elf, table) if table else []
