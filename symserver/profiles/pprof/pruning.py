"""Applies a profile's `drop_frames` and `keep_frames`, by the same rules as pprof.

A frame whose name matches the first and not the second is removed, with everything that it called.
Heap profilers use this to hide their own allocator.
"""

import dataclasses
import functools
import re
from collections.abc import Callable

import re2

from symserver.profiles.model import Profile
from symserver.profiles.resolve import ProfileNames

_BEFORE_ARGUMENTS = re.compile(r"\.?((?:\(anonymous namespace\)|operator\(\)|[^(])*)")


def prune(profile: Profile, names: ProfileNames) -> tuple[Profile, ProfileNames]:
    try:
        is_dropped = _matcher(profile.drop_frames, profile.keep_frames)
    except re2.error:
        profile.notes.append(
            "no frames were dropped: drop_frames or keep_frames is not a regular expression"
        )
        return profile, names
    lines = list(names.lines)
    # For each site that has a dropped frame, whether frames that inlined it are left.
    has_rest: dict[int, bool] = {}
    for site, chain in enumerate(lines):
        dropped = [depth for depth, line in enumerate(chain) if is_dropped(line.function)]
        if dropped:
            rest = chain[dropped[-1] + 1 :]
            has_rest[site], lines[site] = bool(rest), rest or chain
    pruned = dataclasses.replace(profile, stacks={}, drop_frames="", keep_frames="")
    for stack, values in profile.stacks.items():
        pruned.add_values(stack._replace(sites=_cut(stack.sites, has_rest)), values)
    return pruned, dataclasses.replace(names, lines=lines)


def _matcher(drop_frames: str, keep_frames: str) -> Callable[[str], bool]:
    """The patterns are in RE2's syntax. Python's own engine could also take forever on them."""
    options = re2.Options()
    options.log_errors = False
    drop, keep = (re2.compile(pattern, options) for pattern in (drop_frames, keep_frames))

    @functools.cache
    def is_dropped(function: str) -> bool:
        match = _BEFORE_ARGUMENTS.match(function)
        name = match[1] if match else function
        return bool(drop.fullmatch(name)) and not (keep_frames and keep.fullmatch(name))

    return is_dropped


def _cut(sites: tuple[int, ...], has_rest: dict[int, bool]) -> tuple[int, ...]:
    """Matching frames at the root are spared, or else the whole stack would go."""
    is_past_root = False
    for depth in reversed(range(len(sites))):
        if sites[depth] not in has_rest:
            is_past_root = True
        elif is_past_root:
            return sites[depth:] if has_rest[sites[depth]] else sites[depth + 1 :]
    return sites
