"""Reads a profile, names its addresses and writes it in another format, or compares two."""

import dataclasses
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from indexer.base.limits import Limits
from indexer.base.text import printable
from symserver.process.coverage import Coverage
from symserver.process.model import ProcessMapping
from symserver.profiles.formats import ProfileSource, read_profile
from symserver.profiles.model import Profile
from symserver.profiles.output.named_stacks import name_stacks, write_folded, write_top
from symserver.profiles.resolve import ProfileNames, ProfileResolver
from symserver.profiles.weights import choose_weight
from symserver.wire.profiles import Weight

Format = Literal["top", "folded", "svg", "pprof"]
_FLAG_WITH_A_TWIN = re.compile(r"(?<!\S)--(?=(?:module|kallsyms|perf-map|jitdump|event)\b)")


@dataclasses.dataclass(frozen=True)
class Options:
    format: Format
    event: str | None = None
    show_modules: bool = False
    title: str = "Flame graph"
    max_file_size: int = Limits().max_file_size
    weight: Weight | None = None
    maps: Sequence[ProcessMapping] = ()


class ResolvedProfile(NamedTuple):
    profile: Profile
    names: ProfileNames
    summary: list[str]  # the coverage, then the notes, then the builds that were assumed


class Converted(NamedTuple):
    output: Iterable[bytes]  # it comes in parts, since folded stacks are very large as text
    notes: list[str]  # about the profile as a whole, and everything about its base
    coverage: Coverage
    summary: list[str]
    comparison: Sequence[str] = ()  # those of the notes that say what was compared


def convert(
    stream: io.BufferedIOBase,
    resolver: ProfileResolver,
    options: Options,
    directory: Path | None = None,
    base: ResolvedProfile | None = None,
) -> Converted:
    """`stream` must be able to seek: perf.data is read twice. `base` comes from `load_base`."""
    # pprof output passes drop_frames on to its viewer, but two profiles cannot share one pattern.
    is_passed_on = options.format == "pprof" and base is None
    new = load_profile(stream, resolver, options, directory, is_passed_on=is_passed_on)
    return write_profile(new, options, base)


def write_profile(
    new: ResolvedProfile, options: Options, base: ResolvedProfile | None
) -> Converted:
    if base is None:
        return Converted(_write(new, options), new.profile.notes, new.names.coverage, new.summary)
    from symserver.profiles.comparison import check_comparable

    notes = [*map(printable, check_comparable(base.profile, new.profile)), *base.summary]
    output, notes = _write_difference(base, new, options, notes)
    summary = [*new.summary, *notes]
    comparison = notes[: -len(base.summary)]
    return Converted(output, [*new.profile.notes, *notes], new.names.coverage, summary, comparison)


def load_base(
    stream: io.BufferedIOBase,
    resolver: ProfileResolver,
    options: Options,
    directory: Path | None = None,
) -> ResolvedProfile:
    """The base needs a resolver of its own, because one path may be another build in it."""
    base = load_profile(stream, resolver, options, directory, is_passed_on=False)
    return base._replace(summary=[f"base: {with_base_flags(line)}" for line in base.summary])


def with_base_flags(advice: str) -> str:
    """Rewords advice for the base, to which `--base-module` applies and `--module` does not."""
    return _FLAG_WITH_A_TWIN.sub("--base-", advice)


def load_profile(
    stream: io.BufferedIOBase,
    resolver: ProfileResolver,
    options: Options,
    directory: Path | None,
    *,
    is_passed_on: bool,
) -> ResolvedProfile:
    """`is_passed_on` keeps a pprof message whole, for output in the same format."""
    source = ProfileSource(
        stream, options.event, resolver, options.max_file_size, directory, options.maps
    )
    profile, input_format = read_profile(source)
    if not is_passed_on:
        profile.pprof = None  # the message is large, and is not needed again
    prefers_period = options.format in ("top", "svg")
    choose_weight(profile, options.weight, options.event, prefers_period=prefers_period)
    names = resolver.resolve(profile, keeps_stated_names=input_format.keeps_stated_names)
    if profile.is_heap:
        from symserver.profiles.allocators.own_frames import drop_allocator_functions

        drop_allocator_functions(profile, names.lines)
    if profile.drop_frames and not is_passed_on:
        from symserver.profiles.pprof.pruning import prune

        profile, names = prune(profile, names)
    lines = (*names.coverage.lines(), *profile.notes, *resolver.finder.notes())
    return ResolvedProfile(profile, names, list(map(printable, lines)))


def _write(resolved: ResolvedProfile, options: Options) -> Iterable[bytes]:
    profile, names, summary = resolved
    if options.format == "pprof":
        from symserver.profiles.pprof.writer import write_pprof

        is_chosen = bool(options.event or options.weight)
        return [write_pprof(profile, names, summary, is_measure_chosen=is_chosen)]
    if options.format == "folded":
        return map(str.encode, write_folded(profile, names, show_modules=options.show_modules))
    stacks = name_stacks(profile, names, show_modules=options.show_modules)
    if options.format == "svg":
        from symserver.profiles.output.flame_graph import write_flame_graph

        return [write_flame_graph(stacks, options.title, summary).encode()]
    return [write_top(stacks).encode()]


def _write_difference(
    base: ResolvedProfile, new: ResolvedProfile, options: Options, notes: list[str]
) -> tuple[Iterable[bytes], list[str]]:
    """Also returns the notes, with its own added."""
    if options.format == "pprof":
        from symserver.profiles.pprof.writer import write_pprof_difference

        return [write_pprof_difference(base[:2], new[:2], [*new.summary, *notes])], notes
    from symserver.profiles.output import difference

    matched = difference.match_stacks(
        name_stacks(base.profile, base.names, show_modules=options.show_modules),
        name_stacks(new.profile, new.names, show_modules=options.show_modules),
    )
    notes = [*matched.notes, *notes]
    if options.format == "folded":
        return map(str.encode, difference.write_folded_difference(matched)), notes
    if options.format == "top":
        return [difference.write_top_difference(matched).encode()], notes
    from symserver.profiles.output.differential_graph import write_differential_graph

    coverage = f"{new.summary[0]}; {base.summary[0]}"
    graph = write_differential_graph(matched, options.title, coverage, [*new.summary, *notes])
    return [graph.encode()], notes
