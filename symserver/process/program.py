"""Places bare run-time addresses in a program that the user names, and in its libraries."""

from collections.abc import Sequence
from typing import NamedTuple

from indexer.base.text import path_text
from symserver.process.identification import BuildFinder
from symserver.process.load_bias import BareAddress, Fit, Searched, choose_biases
from symserver.wire.build_id import is_plainly_an_id, parse_build_id
from symserver.wire.crashes.probes import MOST_BARE_ADDRESSES, MOST_SEARCHED_BUILDS, BiasRequest
from symserver.wire.provider import SymbolProvider

_MOST_LIBRARIES = 200


class Placement(NamedTuple):
    fits: list[Fit]
    why_no_more: str  # tells the user why an address that none of them spans was left alone


class Program:
    def __init__(self, name_or_id: str, symbolizer: SymbolProvider, finder: BuildFinder) -> None:
        self.build_id = parse_build_id(name_or_id) if is_plainly_an_id(name_or_id) else None
        self.name = self.build_id or name_or_id
        self._symbolizer = symbolizer
        self._finder = finder

    def place(self, addresses: Sequence[BareAddress], is_stepped_back: bool) -> Placement:
        """The addresses are those of one process."""
        addresses = list(dict.fromkeys(addresses))[:MOST_BARE_ADDRESSES]
        name = path_text(self.name)
        searches = self.search(self.name, addresses, is_stepped_back)
        if not searches:
            return Placement([], f"no stored file has the name {name}: index the program")
        fits, doubt = choose_biases(searches, addresses)
        if not fits and not doubt:
            hint = next(filter(None, (each.search.hint for each in searches)), None)
            doubt = f"{name} could not be searched: {hint}" if hint else None
        rest = [each for each in addresses if not any(fit.spans(each.address) for fit in fits)]
        libraries = self._search_libraries(searches, rest, is_stepped_back) if rest else []
        library_fits, library_doubt = choose_biases(libraries, rest)
        nowhere = f"no load bias puts them after calls in {name} or a stored library that it needs"
        why = (library_doubt if fits else doubt or library_doubt) or nowhere
        return Placement(fits + library_fits, why)

    def _search_libraries(
        self, program: Sequence[Searched], addresses: Sequence[BareAddress], is_stepped_back: bool
    ) -> list[Searched]:
        """Searches the libraries that any build of the program needs, and those that they need."""
        searches: list[Searched] = []
        seen = {self.name, *(each.search.soname for each in program)}
        waiting = _needed(program)
        while waiting and len(seen) < _MOST_LIBRARIES:
            if (library := waiting.pop(0)) not in seen:
                seen.add(library)
                found = self.search(library, addresses, is_stepped_back)
                searches += found
                waiting += _needed(found)
        return searches

    def search(
        self, module: str, addresses: Sequence[BareAddress], is_stepped_back: bool
    ) -> list[Searched]:
        numbers = [each.address for each in addresses]
        searches, stored = [], [module]
        if module != self.build_id:
            candidates = self._finder.candidates(module)
            local = candidates.local_id
            stored = [b.build_id for b in candidates.builds if b.build_id != local]
            if local:
                from indexer.tables.probes.local import find_biases_in_file

                searches.append(find_biases_in_file(module, numbers, is_stepped_back))
                if searches[0].hint and local in candidates.stored_ids:
                    stored.append(local)  # the user named a debug file
        for first in range(0, len(stored), MOST_SEARCHED_BUILDS):
            some = stored[first : first + MOST_SEARCHED_BUILDS]
            searches += self._symbolizer.find_biases(BiasRequest(some, numbers, is_stepped_back))
        return [Searched(module, search) for search in searches]


def _needed(searches: Sequence[Searched]) -> list[str]:
    return [name for each in searches for name in each.search.needed_libraries]
