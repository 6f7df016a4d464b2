"""Looks up the addresses of crash text, profiles and stacks, many in each request."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from symserver.process import file_layout
from symserver.process.model import MemoryMap, ProcessMapping
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Address, Anchor, Kind, Module
from symserver.wire.response import ModuleResult, Result

_ADDRESSES_PER_REQUEST = 2000


class AddressBasis(NamedTuple):
    """A build, and how addresses in it are to be read.

    `runtime` addresses are the kernel's. They need `base`: the address of the symbol `anchor`, or
    without an anchor that of a kernel module's .text. File offsets are those of the file that ran,
    and `mapped` shows whether the stored file has its code elsewhere.
    """

    build_id: str
    kind: Kind
    base: int = 0
    anchor: str = ""
    mapped: file_layout.Mapped = file_layout.NOT_MAPPED


class CodeAddress(NamedTuple):
    basis: AddressBasis
    offset: int  # from `symbol` if there is one, or else the address itself
    is_return: bool = False
    symbol: str | None = None


def code_address(
    memory_map: MemoryMap, mapping: ProcessMapping, at: int, is_return: bool
) -> CodeAddress:
    """The place of a run-time address in the file that `mapping` maps."""
    mapped = memory_map.mapped_as(mapping)
    basis = AddressBasis(mapping.module.build_id or "", "file_offset", mapped=mapped)
    return CodeAddress(basis, mapping.file_offset(at), is_return)


class AddressAnswer(NamedTuple):
    result: Result
    reason: str | None  # tells the user why there is no function name; None if there is one
    build_hint: str | None = None  # is about the build as a whole, such as that it is not stored


def unresolved(code: str, hint: str) -> AddressAnswer:
    """The answer for an address that cannot be looked up. `code` goes into its `reasons`."""
    return AddressAnswer(Result(frames=[], reasons=[code], hint=hint), hint)


class Batcher:
    """Remembers its answers. `fetch` what you will need first, so that few requests are made."""

    def __init__(self, symbolizer: SymbolProvider, source_lines: int = 0) -> None:
        self._symbolizer = symbolizer
        self._source_lines = source_lines
        self._answers: dict[CodeAddress, AddressAnswer] = {}
        self._code_segments = functools.cache(symbolizer.code_segments)

    def __getitem__(self, address: CodeAddress) -> AddressAnswer:
        if answer := self._answers.get(address):
            return answer
        self.fetch([address])
        return self._answers[address]

    def fetch(self, addresses: Iterable[CodeAddress]) -> None:
        wanted = [address for address in dict.fromkeys(addresses) if address not in self._answers]
        self._answers.update(self.stream(wanted))

    def stream(
        self, addresses: Iterable[CodeAddress]
    ) -> Iterator[tuple[CodeAddress, AddressAnswer]]:
        """Yields answers without remembering them, for callers that have very many addresses."""
        remaining = iter(addresses)
        while batch := list(islice(remaining, _ADDRESSES_PER_REQUEST)):
            groups = defaultdict[AddressBasis, list[CodeAddress]](list)
            for address in batch:
                groups[address.basis].append(address)
            asked = [_wire_module(basis, group) for basis, group in groups.items()]
            modules = self._symbolizer.symbolize(asked, source_lines=self._source_lines)
            for group, module in zip(groups.values(), modules, strict=True):
                yield from zip(group, self._by_stored_layout(group, module), strict=True)

    def _by_stored_layout(
        self, group: list[CodeAddress], module: ModuleResult
    ) -> list[AddressAnswer]:
        """Asks again if the code has moved. Checking last lets all the builds open at once."""
        basis = group[0].basis
        if not (basis.mapped and basis.kind == "file_offset" and module.status == "found"):
            return _answers(module)
        shifts = file_layout.shifts_to(self._code_segments(basis.build_id), basis.mapped)
        if set(shifts.values()) == {0}:
            return _answers(module)
        moved = {
            at: at._replace(offset=at.offset + shift)
            for at in group
            if (shift := file_layout.shift_at(shifts, at.offset - at.is_return)) is not None
        }
        asked = [_wire_module(basis, list(moved.values()))]
        [again] = self._symbolizer.symbolize(asked, source_lines=self._source_lines)
        answers = dict(zip(moved, _answers(again), strict=True))
        unplaced = unresolved(file_layout.LAYOUT_MISMATCH, file_layout.MISMATCH_HINT)
        return [answers.get(at, unplaced) for at in group]


def _answers(module: ModuleResult) -> list[AddressAnswer]:
    return [AddressAnswer(each, _reason(module, each), module.hint) for each in module.results]


def _wire_module(basis: AddressBasis, addresses: list[CodeAddress]) -> Module:
    are_returns = all(address.is_return for address in addresses)
    asked = [_wire_address(address, are_returns) for address in addresses]
    module = Module(basis.build_id, asked, basis.kind, return_addresses=are_returns)
    if basis.anchor:
        module.anchor = Anchor(basis.anchor, basis.base)
    elif basis.base:
        module.sections = {".text": basis.base}
    return module


def _wire_address(address: CodeAddress, are_returns: bool) -> int | Address:
    """A plain number costs the least, and is a return address if its module says so."""
    offset = address.offset % (1 << 64)
    if address.symbol is not None:
        return Address(symbol=address.symbol, offset=offset, return_address=address.is_return)
    if address.is_return == are_returns:
        return offset
    return Address(address=offset, return_address=True)


def _reason(module: ModuleResult, result: Result) -> str | None:
    if result.frames and result.frames[-1].function:
        return None
    if "module_unavailable" in result.reasons:
        return f"build {module.build_id} is {module.status}. {module.hint or ''}".strip()
    # The module's hint is the deeper cause, such as a debug file that could not be fetched.
    return f"{', '.join(result.reasons)}. {module.hint or result.hint or ''}".strip()
