"""Looks up the frames of a batch in their builds, and each distinct place only once."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from indexer.base.text import path_text
from indexer.tables.probes.model import PAGE_SIZE
from symserver.process import namesakes
from symserver.process.agreement import agreed_answer, first_addresses, qualified, unidentified
from symserver.process.batcher import AddressAnswer, AddressBasis, Batcher, CodeAddress, unresolved
from symserver.process.judging import Identification
from symserver.text import doubts
from symserver.text.form import FrameSite
from symserver.wire.provider import SymbolProvider

_NO_MAPPING = (
    "A run-time address, and no mapping of a file holds it: give --maps with a copy of that"
    " process's /proc/PID/maps, or --program with the program's name, or run perf script with"
    " --show-mmap-events or -F +dsoff."
)
_NO_KERNEL_SYMBOL = "A run-time address in the kernel: use symserver symbolize --kallsyms."
_MOST_KEPT = 100_000

# A frame, its build, and whether to look it up one byte earlier.
FrameQuestion = tuple[FrameSite, Identification, bool]
_Place = tuple[object, ...]
_basis = functools.lru_cache(256)(AddressBasis)  # most frames share one with many others


class FrameLookups:
    def __init__(
        self, symbolizer: SymbolProvider, source_lines: int, *, keeps_answers: bool
    ) -> None:
        """Without `keeps_answers` none outlives its batch, since debug files may yet arrive."""
        self._symbolizer = symbolizer
        self._source_lines = source_lines
        self._keeps_answers = keeps_answers
        self._answers: dict[_Place, AddressAnswer] = {}
        self._incomplete: list[_Place] = []

    def start_batch(self) -> doubts.Doubts:
        for place in self._incomplete:  # whatever they lacked may be there now
            del self._answers[place]
        self._incomplete.clear()
        if not self._keeps_answers or len(self._answers) > _MOST_KEPT:
            self._answers.clear()
        self._batcher = Batcher(self._symbolizer, self._source_lines)
        self._doubts = doubts.Doubts(self._symbolizer)
        return self._doubts

    def answer(self, questions: Sequence[FrameQuestion]) -> list[AddressAnswer]:
        places = [_place(site, build, is_return) for site, build, is_return in questions]
        known = self._answers
        new = {
            place: question
            for place, question in zip(places, questions, strict=True)
            if place not in known
        }
        new.pop(None, None)
        addresses = [_code_address(*question) for question in new.values()]
        unusual = (each for each, place in zip(questions, places, strict=True) if not place)
        self._batcher.fetch([*addresses, *_addresses_needed(unusual)])
        for (place, (site, _, _)), address in zip(new.items(), addresses, strict=True):
            assert place
            answer = known[place] = namesakes.look_up(self._batcher, address, None, site.address)
            if answer.result.reasons or answer.build_hint:
                self._incomplete.append(place)
        return [
            qualified(build, known[place], site.offset, site.symbol)
            if place
            else self._answer_unusual(site, build, is_return)
            for place, (site, build, is_return) in zip(places, questions, strict=True)
        ]

    def _answer_unusual(
        self, site: FrameSite, build: Identification, is_return: bool
    ) -> AddressAnswer:
        if site.kind == "runtime":
            why = _NO_KERNEL_SYMBOL if site.is_kernel else build.note or _NO_MAPPING
            return unresolved("needs_mapping", why)
        if not build.build_ids:
            return unidentified(build)

        def in_one_build(at: CodeAddress) -> AddressAnswer:
            if site.is_doubtful:
                return self._doubts.look_up(self._batcher, site, at)
            return namesakes.look_up(self._batcher, at, site.size, site.address)

        address = _code_address(site, build, is_return)
        return agreed_answer(self._batcher, build, address, in_one_build)


def _place(site: FrameSite, build: Identification, is_return: bool) -> _Place | None:
    """All that a frame's answer depends on, in the usual case that one address settles it."""
    if len(build.build_ids) != 1 or build.has_misfits or site.kind == "runtime":
        return None
    if site.size is not None or site.is_doubtful:
        return None
    symbol: object = site.symbol
    if symbol is not None:  # the place in the page tells namesakes apart
        symbol = symbol, site.is_kernel, None if site.address is None else site.address % PAGE_SIZE
    return (
        build.build_ids[0],
        site.kind,
        site.mapped or build.mapped,
        site.offset,
        is_return,
        symbol,
    )


def _code_address(site: FrameSite, build: Identification, is_return: bool) -> CodeAddress:
    symbol = site.symbol and namesakes.any_printed_as(
        path_text(site.symbol), is_kernel=site.is_kernel
    )
    basis = _basis(build.build_ids[0], site.kind, 0, "", site.mapped or build.mapped)
    return CodeAddress(basis, site.offset, is_return, symbol)


def _addresses_needed(questions: Iterable[FrameQuestion]) -> Iterator[CodeAddress]:
    for site, build, is_return in questions:
        if build.build_ids:
            for address in first_addresses(build, _code_address(site, build, is_return)):
                yield from doubts.readings(site, address)
                if site.size is not None:
                    yield from namesakes.size_probes(address, site.size)
