"""Finds where a build was loaded, from run-time addresses alone."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from indexer.elf.identity import library_names
from indexer.tables.probes.code import Code
from indexer.tables.probes.model import PAGE_SIZE, BiasSearch, LoadBias

_MOST_BIASES = 8
_CHUNK = 256 * PAGE_SIZE


def search_biases(code: Code, addresses: Sequence[int], is_stepped_back: bool) -> BiasSearch:
    soname, needed = library_names(code.executable) if code.executable else (None, ())
    is_movable = code.is_position_independent
    facts = BiasSearch([], 0, soname, needed, is_movable, code.why_unreadable)
    if facts.hint and is_movable:
        return facts
    ends = list(map(code.return_address, addresses) if is_stepped_back else addresses)
    best, pages = [0], -(-sum(area.size for area in code.layout.code) // PAGE_SIZE)
    if is_movable:
        votes = Counter(_possible_biases(code, set(ends)))
        best = [bias for bias, _ in votes.most_common(_MOST_BIASES)]
        strays = votes.total() - max(votes.values(), default=0)
        facts = replace(facts, stray_calls=strays, stray_places=len(set(ends)) * max(pages - 1, 0))
    return replace(
        facts,
        biases=[_describe(code, ends, bias) for bias in best],
        code_pages=pages,
    )


def _possible_biases(code: Code, ends: set[int]) -> Iterator[int]:
    """Yields a bias once for each address that it puts after a call.

    Loading keeps an address's place in its page, so only that place in each page is tried.
    """
    margin = code.architecture.longest_call if code.architecture else 0
    for area in code.layout.code:
        for start in range(area.address, area.address + area.size, _CHUNK):
            stop = min(start + _CHUNK, area.address + area.size)
            first = max(start - margin, area.address)
            chunk = code.read(first, stop, start)
            if len(chunk) < stop - first:  # a damaged header may claim any amount of code
                break
            for end in ends:
                lowest = start + 1 + (end - start - 1) % PAGE_SIZE
                for address in range(lowest, min(stop, end) + 1, PAGE_SIZE):
                    at = address - first
                    if code.ends_in_call(chunk[max(at - margin, 0) : at], address):
                        yield end - address


def _describe(code: Code, ends: Sequence[int], bias: int) -> LoadBias:
    inside = {n: end - bias for n, end in enumerate(ends) if code.holds(end - bias - 1)}
    return LoadBias(
        bias,
        after_calls=[n for n, address in inside.items() if code.follows_call(address)],
        trampolines=[n for n, address in inside.items() if code.is_trampoline(address)],
        in_code=list(inside),
    )
