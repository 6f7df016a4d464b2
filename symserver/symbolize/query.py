"""Checks one module of a request, and keeps its addresses in flat arrays."""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Vector
from symserver.wire.build_id import parse_build_id
from symserver.wire.errors import RequestError
from symserver.wire.request import Address, Module
from symserver.wire.typed_symbols import split_offset

_PLACEMENTS = ("mapping", "load_bias", "anchor", "sections")


def _append(numbers: Vector, value: object) -> cython.bint:
    """Appends `value` if it is an address, and returns whether it was."""
    if type(value) is int:
        try:
            numbers.push(value)
        except OverflowError:
            return False
        return True
    if type(value) is not str:
        return False
    text: str = value
    length: uint64_t = len(text)
    if length < 3 or text[0] != "0" or text[1] not in "xX":
        return False
    number: uint64_t = 0
    index: uint64_t
    for index in range(2, length):
        digit: uint64_t = ord(text[index])
        if ord("0") <= digit <= ord("9"):
            digit -= ord("0")
        elif ord("a") <= digit | 0x20 <= ord("f"):
            digit = (digit | 0x20) - ord("a") + 10
        else:
            return False
        if number >> 60:
            return False
        number = number << 4 | digit
    numbers.push(number)
    return True


def parse_number(value: object, field: str) -> int:
    parsed: Vector = Vector()
    if not _append(parsed, value):
        raise RequestError(
            f"{field}: {repr(value)[:80]} is not an address:"
            ' give an integer from 0 to 2**64-1, or hex digits after "0x"'
        )
    return parsed.at(0)


def check_address_count(count: int, limit: int) -> None:
    if count > limit:
        message = f"the request has {count} addresses, and max_addresses is {limit}"
        raise RequestError(message, "too_large")


class Query:
    """`addresses` and `steps_back`, which is 1 for a return address, are indexed by position.

    Where a position has a symbol and offset, `symbols` has the name and `addresses` the offset.
    """

    def __init__(self, module: Module, field: str) -> None:
        self.module = module
        self.build_id = parse_build_id(module.build_id, f"{field}.build_id")
        self.addresses = Vector()
        self.steps_back = Vector()
        self.symbols: dict[int, str] = {}
        _check_placement(module, field)
        step: uint64_t = module.return_addresses
        for address in module.addresses:
            if _append(self.addresses, address):
                self.steps_back.push(step)
            else:
                self._add_object(address, f"{field}.addresses[{self.addresses.size}]")

    def names(self) -> set[str]:
        """All the symbols that the module names."""
        anchor = self.module.anchor
        return {*self.symbols.values(), *([anchor.symbol] if anchor else [])}

    def _add_object(self, item: object, field: str) -> None:
        if not isinstance(item, Address):
            parse_number(item, field)
        elif (item.address is None) == (item.symbol is None):
            raise RequestError(f"{field}: give either address or symbol")
        elif item.symbol is None and item.offset is not None:
            raise RequestError(f"{field}.offset: an offset goes with a symbol")
        else:
            if item.symbol is None:
                self.addresses.push(parse_number(item.address, f"{field}.address"))
            else:
                name, offset = item.symbol, item.offset
                if offset is None:
                    name, offset = split_offset(name)
                self.symbols[self.addresses.size] = name
                self.addresses.push(
                    parse_number(0 if offset is None else offset, f"{field}.offset")
                )
            own = item.return_address
            self.steps_back.push(self.module.return_addresses if own is None else own)


def _check_placement(module: Module, field: str) -> None:
    given = [name for name in _PLACEMENTS if getattr(module, name) is not None]
    if module.kind not in ("virtual", "file_offset", "image_offset", "runtime"):
        raise RequestError(f"{field}.kind: {module.kind!r} is not a kind of address")
    if module.kind != "runtime" and given:
        raise RequestError(f'{field}.{given[0]}: this needs "kind": "runtime"')
    if module.kind == "runtime" and len(given) != 1:
        raise RequestError(f"{field}: kind runtime needs exactly one of {', '.join(_PLACEMENTS)}")
    if module.mapping is not None:
        parse_number(module.mapping.start, f"{field}.mapping.start")
        parse_number(module.mapping.offset, f"{field}.mapping.offset")
    if module.load_bias is not None:
        parse_number(module.load_bias, f"{field}.load_bias")
    if module.anchor is not None:
        parse_number(module.anchor.address, f"{field}.anchor.address")
    for name, address in (module.sections or {}).items():
        parse_number(address, f"{field}.sections[{name[:80]!r}]")
