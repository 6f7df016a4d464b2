"""From the sites that frames name to their functions and lines."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from indexer.base.text import path_text
from symserver.process.identification import BuildIds, Coverage, Identity
from symserver.text import signals, sizes
from symserver.text.form import Form, FrameSite
from symserver.text.lookups import Answer, Lookups, Spot, refusal
from symserver.wire.provider import SymbolProvider
from symserver.wire.traces import TraceLine

SIGNAL_GUESSED = "signal_frame_guessed"
_NO_MAPPING = (
    "A run-time address, and no mapping of a file holds it: give --maps with a copy of that"
    " process's /proc/PID/maps, or run perf script with --show-mmap-events."
)
_NO_KERNEL_SYMBOL = "A run-time address in the kernel: use symserver symbolize --kallsyms."


class FrameLine(NamedTuple):
    input_line: int
    form: Form
    site: FrameSite
    stated_ids: dict[str, str]
    follows_gap: bool  # a line with an address, such as a frame with a name, was passed over


class TextResolver:
    def __init__(self, symbolizer: SymbolProvider, build_ids: BuildIds, source_lines: int) -> None:
        self.coverage = Coverage()
        self._symbolizer = symbolizer
        self._build_ids = build_ids
        self._source_lines = source_lines
        self._trampoline: Literal["seen", "guessed"] | None = None  # in the frame before

    def resolve(self, sightings: Sequence[FrameLine]) -> list[TraceLine]:
        # Nothing is kept between batches: a followed log outlasts the arrival of debug files.
        lookups = Lookups(self._symbolizer, self._source_lines)
        pairs = [(sighting, self._identify(sighting)) for sighting in sightings]
        lookups.fetch(spot for pair in pairs for spot in _spots_needed(*pair))
        return [self._resolve(lookups, *pair) for pair in pairs]

    def _identify(self, sighting: FrameLine) -> Identity:
        site = sighting.site
        if site.kind == "runtime":
            return Identity(None)
        stated = site.build_id or sighting.stated_ids.get(site.module)
        return self._build_ids.find(site.module, stated and stated.lower())

    def _resolve(self, lookups: Lookups, sighting: FrameLine, identity: Identity) -> TraceLine:
        site = sighting.site
        answer = _look_up(lookups, site, identity, site.is_return)
        is_return = site.is_return
        before = None if sighting.follows_gap else self._trampoline
        self._trampoline = None
        if sighting.form.hides_signals and not site.is_kernel:
            exact = _look_up(lookups, site, identity, False)
            if signals.is_trampoline(site, exact.result):
                self._trampoline = "seen"
            elif exact.failure and signals.looks_like_trampoline(site):
                self._trampoline = "guessed"
            if is_return and (before or self._trampoline == "seen"):
                if before == "guessed" and exact.result.frames != answer.result.frames:
                    reasons = [SIGNAL_GUESSED, *exact.result.reasons]
                    marked = replace(exact.result, reasons=reasons, hint=signals.GUESS_HINT)
                    exact = Answer(marked, exact.failure)
                answer, is_return = exact, False
        result = answer.result
        self.coverage.add(site.module or "[unknown]", answer.failure, is_kernel=site.is_kernel)
        return TraceLine(
            input_line=sighting.input_line,
            format=sighting.form.name,
            module=path_text(site.module) or None,
            build_id=identity.build_id,
            build_id_note=identity.note if identity.build_id and identity.note else None,
            candidates=list(identity.candidates),
            address=result.address if site.address is None else hex(site.address),
            return_address=is_return,
            symbol=result.symbol,
            frames=result.frames,
            reasons=result.reasons,
            hint=answer.failure if "module_unavailable" in result.reasons else result.hint,
        )


def _spot(site: FrameSite, build_id: str, is_return: bool) -> Spot:
    symbol = site.symbol and path_text(site.symbol)
    return Spot(build_id, site.kind, symbol, site.offset, is_return)


def _spots_needed(sighting: FrameLine, identity: Identity) -> Iterator[Spot]:
    if identity.build_id:
        spot = _spot(sighting.site, identity.build_id, sighting.site.is_return)
        yield spot
        if sighting.form.hides_signals:
            yield spot._replace(is_return=False)
        if sighting.site.size is not None:
            yield from sizes.probes(sizes.start_of(spot), sighting.site.size)


def _look_up(lookups: Lookups, site: FrameSite, identity: Identity, is_return: bool) -> Answer:
    if site.kind == "runtime":
        return refusal("needs_mapping", _NO_KERNEL_SYMBOL if site.is_kernel else _NO_MAPPING)
    if not identity.build_id:
        return refusal("ambiguous_build" if identity.candidates else "no_build_id", identity.note)
    spot = _spot(site, identity.build_id, is_return)
    return lookups[spot] if site.size is None else sizes.look_up_sized(lookups, spot, site.size)
