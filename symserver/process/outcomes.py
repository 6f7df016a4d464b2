"""Lists an input's modules with how their builds were identified, for a JSON answer."""

from collections import defaultdict

from indexer.base.text import path_text
from symserver.process.candidates import stored_builds
from symserver.process.identification import BuildFinder
from symserver.process.judging import Identification
from symserver.wire.identification import BuildOutcome, IdentificationStatus, IdentifiedModule
from symserver.wire.provider import SymbolProvider


class OutcomeTally:
    def __init__(self) -> None:
        self._by_path = defaultdict[str, dict[tuple[object, ...], BuildOutcome]](dict)

    def add(self, path: str, build: Identification) -> BuildOutcome:
        """Gives the outcome that equal conclusions share, so that the caller can add to it."""
        status, outcomes = _status(path, build), self._by_path[path]
        key = status, build.build_ids, build.contradiction, build.placed_by is None
        if key not in outcomes:
            outcomes[key] = BuildOutcome(
                status=status,
                build_ids=list(build.build_ids),
                evidence=build.evidence,
                contradiction=build.contradiction,
                placed_by=build.placed_by,
            )
        return outcomes[key]

    def modules(self, symbolizer: SymbolProvider, finder: BuildFinder) -> list[IdentifiedModule]:
        modules = []
        for path, outcomes in self._by_path.items():
            is_found = all(outcome.build_ids for outcome in outcomes.values())
            module = IdentifiedModule(
                module=path_text(path),
                outcomes=list(outcomes.values()),
                stored=stored_builds(symbolizer, path),
                offered=[] if is_found else finder.offers(path).offered,
            )
            modules.append(module)
        return modules


def _status(path: str, build: Identification) -> IdentificationStatus:
    if build.found_by == "input":
        # A program that the user has named by its build-id has that id for its path.
        return "named" if path == build.build_id else "stated"
    if build.found_by == "option":
        return "named"
    if not build.build_ids:
        return "ruled_out" if build.evidence else "unknown"
    if not build.build_id:
        return "ambiguous"
    return "guessed" if build.is_guess else "proven"
