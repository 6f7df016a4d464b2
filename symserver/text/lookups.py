"""Collects the addresses that a batch of lines needs, and asks for each once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from symserver.process.identification import why_unresolved
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Address, Kind, Module
from symserver.wire.response import Result

_ADDRESSES_PER_REQUEST = 2000


class Spot(NamedTuple):
    build_id: str
    kind: Kind
    symbol: str | None
    offset: int
    is_return: bool = False


class Answer(NamedTuple):
    result: Result
    failure: str | None  # why there is no function's name


def refusal(reason: str, hint: str) -> Answer:
    return Answer(Result(frames=[], reasons=[reason], hint=hint), hint)


class Lookups:
    def __init__(self, symbolizer: SymbolProvider, source_lines: int) -> None:
        self._symbolizer = symbolizer
        self._source_lines = source_lines
        self._answers: dict[Spot, Answer] = {}

    def __getitem__(self, spot: Spot) -> Answer:
        if spot not in self._answers:
            self.fetch([spot])
        return self._answers[spot]

    def fetch(self, spots: Iterable[Spot]) -> None:
        wanted = [spot for spot in dict.fromkeys(spots) if spot not in self._answers]
        for first in range(0, len(wanted), _ADDRESSES_PER_REQUEST):
            groups = defaultdict[tuple[str, Kind], list[Spot]](list)
            for spot in wanted[first : first + _ADDRESSES_PER_REQUEST]:
                groups[spot.build_id, spot.kind].append(spot)
            modules = [
                Module(build_id, [_address(spot) for spot in group], kind)
                for (build_id, kind), group in groups.items()
            ]
            answers = self._symbolizer.symbolize(modules, source_lines=self._source_lines)
            for group, module in zip(groups.values(), answers, strict=True):
                for spot, result in zip(group, module.results, strict=True):
                    self._answers[spot] = Answer(result, why_unresolved(module, result))


def _address(spot: Spot) -> Address:
    offset = hex(spot.offset % (1 << 64))
    if spot.symbol is None:
        return Address(address=offset, return_address=spot.is_return)
    return Address(symbol=spot.symbol, offset=offset, return_address=spot.is_return)
