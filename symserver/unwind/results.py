"""Symbolizes unwound stacks, each distinct address once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import msgspec

from indexer.base.text import path_text
from symserver.unwind.space import AddressSpace
from symserver.unwind.stack import HINTS, Region, UnwoundStack
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Address, Mapping, Module
from symserver.wire.unwind import StackResult, UnwoundThread

_Place: TypeAlias = tuple[int, bool]  # an address, and whether it is a return address


def symbolize_stacks(
    symbolizer: SymbolProvider, space: AddressSpace, stacks: Sequence[UnwoundStack]
) -> list[UnwoundThread]:
    places = dict.fromkeys(place for stack in stacks for place in _places(stack))
    known = _symbolize(symbolizer, space, places)
    threads = []
    for stack in stacks:
        results = [known[place] for place in _places(stack)]
        for position in stack.guessed:
            results[position] = msgspec.structs.replace(results[position], guessed=True)
        for position in stack.signal_frames:
            results[position] = msgspec.structs.replace(results[position], signal_frame=True)
        hint = HINTS.get(stack.stopped or "")
        threads.append(UnwoundThread(results=results, stopped=stack.stopped, hint=hint))
    return threads


def _places(stack: UnwoundStack) -> Iterable[_Place]:
    return zip(stack.addresses, stack.is_return_address, strict=True)


def _symbolize(
    symbolizer: SymbolProvider, space: AddressSpace, places: Iterable[_Place]
) -> dict[_Place, StackResult]:
    known: dict[_Place, StackResult] = {}
    wanted = defaultdict[Region, list[_Place]](list)
    for address, is_return in places:
        region = space.region_at(address - is_return)
        if region and region.build_id:
            wanted[region].append((address, is_return))
            continue
        known[address, is_return] = StackResult(
            address=hex(address),
            frames=[],
            reasons=["no_build_id" if region else "outside_code"],
            hint=HINTS["no_build_id"] if region else "No code is mapped at this address.",
            module=_name(region),
            return_address=is_return,
        )
    modules = [
        Module(
            region.build_id or "",
            [Address(address=address, return_address=is_return) for address, is_return in asked],
            kind="runtime",
            mapping=Mapping(region.start, region.offset),
        )
        for region, asked in wanted.items()
    ]
    for (region, asked), answer in zip(wanted.items(), symbolizer.symbolize(modules), strict=True):
        for place, result in zip(asked, answer.results, strict=True):
            known[place] = StackResult(
                address=hex(place[0]),
                symbol=result.symbol,
                frames=result.frames,
                reasons=result.reasons,
                hint=answer.hint or result.hint,
                module=_name(region),
                build_id=region.build_id,
                return_address=place[1],
            )
    return known


def _name(region: Region | None) -> str | None:
    return path_text(region.path) if region and region.path else None
