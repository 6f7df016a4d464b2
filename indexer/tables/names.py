"""Builds the index of the names that people and kernels use in place of a symbol's own.

It is a table of its own, because few builds are ever asked for such a name. `SymbolTable.named`
reads it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from indexer.base.arrays import Vector
from indexer.base.symbol_names import ANY_LTO_SUFFIX, outline, without_lto_suffix
from indexer.tables.pack import pack
from indexer.tables.symbols import SECONDARY, SHORTENED, SymbolTable, spelling_hash

_PARAMETERS = re.compile(r"\(_*\)(?=(?: const| volatile| restrict| &&?)*$)")
_TEMPLATE_ARGUMENTS = re.compile(r"(?:::)?<_*>$")
# The qualifier of a function that encloses a lambda, as in `f() const::$_0`, ends no return type.
_RETURN_TYPE = re.compile(r"(?!.* (?:to|for) ).* (?!(?:const|volatile|&&?)::)")
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_OLD_VERSION = re.compile(r"[^@]+@[^@]+")


class _Function(NamedTuple):
    symbol: int
    symbol_name: str
    printed_name: str
    linkage_name: str

    @property
    def suffix(self) -> str:
        """What the compiler has appended to name a part or a copy, such as `.cold`."""
        rest = self.symbol_name.partition("@")[0].removeprefix(self.linkage_name)
        return rest if rest.startswith(".") else ""

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """Of the symbols of one function, its name means those with the lowest rank."""
        suffix = self.suffix
        return ".cold" in suffix, bool(suffix), bool(_OLD_VERSION.fullmatch(self.symbol_name))


def build_name_index(symbols: SymbolTable) -> bytes:
    functions = list(_functions(symbols))
    best: dict[str, tuple[bool, bool, bool]] = {}
    for function in functions:
        rank = function.rank
        best[function.linkage_name] = min(rank, best.get(function.linkage_name, rank))
    hashes, owners, flags = Vector(), Vector(), Vector()
    for function in functions:
        for spelling, flag in _spellings(function, function.rank > best[function.linkage_name]):
            hashes.push(spelling_hash(spelling))
            owners.push(function.symbol)
            flags.push(flag)
    order = hashes.order().freeze(8).buffer.cast("Q")
    columns = {
        "hashes": Vector(map(hashes.at, order)).freeze(8),
        "symbols": Vector(map(owners.at, order)).freeze(4),
        "flags": Vector(map(flags.at, order)).freeze(4),
    }
    return pack(None, columns)


def _functions(symbols: SymbolTable) -> Iterator[_Function]:
    """Leaves out those that have no other name than their symbol's, as most in C do."""
    for symbol in range(1, symbols.addresses.size):
        if symbols.code.find(symbols.addresses.at(symbol)):
            name = symbols.strings.text(symbols.names.at(symbol))
            is_printed_as_it_is = symbols.functions.at(symbol) == symbols.names.at(symbol)
            if is_printed_as_it_is and without_lto_suffix(name) == name:
                continue
            printed, linkage_name = symbols.function_name(symbol)
            if not printed:  # the table has not demangled an alias that never names an address
                printed, linkage_name = symbols.namer.from_symbol(name)
            yield _Function(symbol, name, printed, linkage_name or printed)


def _spellings(function: _Function, is_secondary: bool) -> Iterator[tuple[str, int]]:
    name, printed = function.symbol_name, function.printed_name
    if (in_kernel := without_lto_suffix(name)) != name:
        yield in_kernel + ANY_LTO_SUFFIX, 0
    if printed == name:
        return
    flag = SECONDARY if is_secondary else 0
    yield printed, flag
    for shorter in _shortened(printed) - {printed}:
        yield shorter, flag | SHORTENED
    if suffix := function.suffix:
        # These are how GNU's demangler and LLVM's name a part or a copy.
        yield printed + re.sub(r"\.[^.]+(?:\.\d+)*", r" [clone \g<0>]", suffix), 0
        yield f"{printed} ({suffix})", 0


def _shortened(printed: str) -> set[str]:
    """The name without some of its return type, template arguments, parameters and ABI tags."""
    shape = outline(printed)
    start, end = 0, len(printed)
    ends = {end}
    if parameters := _PARAMETERS.search(shape):
        end = parameters.start()
        ends |= {end, parameters.end()}
    spellings = set()
    if arguments := _TEMPLATE_ARGUMENTS.search(shape, 0, end):
        if parameters and (return_type := _RETURN_TYPE.match(shape, 0, end)):
            start = return_type.end()
            spellings.add(printed[:end])
        spellings.add(printed[start : arguments.start()])
    spellings |= {printed[start:each] for each in ends}
    if "[abi:" in printed:
        spellings |= {_ABI_TAG.sub("", spelling) for spelling in spellings}
    return spellings
