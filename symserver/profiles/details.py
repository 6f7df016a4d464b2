"""Describes a resolved profile as data, for a client that offers controls in place of flags."""

from collections import Counter

from indexer.base.text import printable
from symserver.process.judging import Identification
from symserver.profiles.convert import ResolvedProfile
from symserver.profiles.model import SAMPLES, Profile, without_flags
from symserver.profiles.perf.script_sites import UNPLACED
from symserver.profiles.resolve import ProfileResolver
from symserver.wire.identification import IdentifiedModule
from symserver.wire.profiles import ProfileDetails, UnresolvedAddresses, Weight


def describe_profile(resolved: ResolvedProfile, resolver: ProfileResolver) -> ProfileDetails:
    profile = resolved.profile
    shown = profile.measures[profile.shown]
    weight: Weight | None = None
    if profile.perf_events:
        event, events = profile.measures[-1].name, profile.perf_events
        weight = "samples" if shown == SAMPLES else "period"
    else:
        event, events = shown.name, [measure.name for measure in profile.measures]
    unresolved = Counter[tuple[str, str]]()
    for (module, reason), count in resolved.names.coverage.unresolved.items():
        unresolved[module, without_flags(reason)] += count
    return ProfileDetails(
        event=printable(event),
        events=list(dict.fromkeys(map(printable, events))),
        weight=weight,
        modules=_modules(profile, resolver),
        unresolved=[
            UnresolvedAddresses(module, count, printable(reason))
            for (module, reason), count in unresolved.most_common()
        ],
        notes=[printable(plain) for note in profile.notes if (plain := without_flags(note))],
    )


def _modules(profile: Profile, resolver: ProfileResolver) -> list[IdentifiedModule]:
    """Also lists the files that perf's text could not place, since naming the build may do that."""
    finder, outcomes = resolver.finder, resolver.outcomes
    modules = dict.fromkeys(site.module for site in profile.sites)
    placed = {module.path for module in modules if module.reason != UNPLACED}
    for path in (module.path for module in modules if module.path not in placed):
        build_ids = tuple(build.build_id for build in finder.candidates(path).builds)
        if finder.given_for(path):
            outcomes.add(path, Identification(build_ids, "option"))
        elif len(build_ids) > 1:
            outcomes.add(path, Identification(build_ids, "evidence"))
    return outcomes.modules(resolver.symbolizer, finder)
