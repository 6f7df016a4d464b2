"""Turns a profile's stacks into lists of names, and writes them as folded stacks or a table."""

import functools
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from operator import iadd, itemgetter
from typing import Literal, NamedTuple

from indexer.base.errors import LimitError
from indexer.base.text import printable
from symserver.process.model import ProcessModule
from symserver.profiles.model import Line, Measure, Profile, ProfileSite
from symserver.profiles.resolve import ProfileNames

Role = Literal["command", "user", "inlined", "kernel", "jit", "unresolved"]
# This bounds the frames of all distinct stacks together, because a small pprof file can refer to
# one long inline chain any number of times.
_MOST_FRAMES = 1 << 28


class NamedStacks(NamedTuple):
    weights: Counter[tuple[str, ...]]  # outermost first
    roles: dict[str, Role]
    measure: Measure
    has_commands: bool  # whether each stack starts with its thread's name

    @property
    def unit(self) -> str:
        return printable(self.measure.label)


def name_stacks(profile: Profile, names: ProfileNames, *, show_modules: bool) -> NamedStacks:
    roles: dict[str, Role] = {}

    @functools.cache
    def label_of(function: str, suffix: str) -> str:
        return printable(function) + suffix

    @functools.cache
    def module_label(module: ProcessModule) -> str:
        return printable(f"[{module.label}]")

    def labels_of(site: ProfileSite, lines: tuple[Line, ...]) -> list[str]:
        module = module_label(site.module)
        if not lines:
            roles[module] = "unresolved"
            return [module]
        suffix = f" {module}" if show_modules else ""
        labels = [label_of(line.function, suffix) for line in reversed(lines)]
        for label in labels[1:]:
            roles.setdefault(label, "kernel" if site.module.is_kernel else "inlined")
        is_jit = site.module.kind == "jit"
        roles[labels[0]] = "kernel" if site.module.is_kernel else "jit" if is_jit else "user"
        return labels

    by_site = list(map(labels_of, profile.sites, names.lines))
    _check_frame_count(profile, list(map(len, by_site)))
    has_commands = any(stack.command for stack in profile.stacks)
    commands = {stack.command for stack in profile.stacks}
    roots = {name: [printable(name) or "[unknown]"] * has_commands for name in commands}
    weights = Counter[tuple[str, ...]]()
    for stack, values in profile.stacks.items():
        if values[profile.shown]:
            parts = map(by_site.__getitem__, stack.sites[::-1]) if stack.sites else [["[unknown]"]]
            named = tuple(functools.reduce(iadd, parts, roots[stack.command].copy()))
            weights[named] = weights.get(named, 0) + values[profile.shown]
    return NamedStacks(weights, roles, profile.measures[profile.shown], has_commands)


def _check_frame_count(profile: Profile, depths: list[int]) -> None:
    """`depths` has the number of frames at each site. They are added up only if in doubt."""
    stacks = [stack.sites for stack in profile.stacks]
    may_exceed = sum(map(len, stacks)) * max(depths, default=0) > _MOST_FRAMES
    if may_exceed and sum(map(depths.__getitem__, chain.from_iterable(stacks))) > _MOST_FRAMES:
        raise LimitError(f"the profile's stacks have more frames than the limit, {_MOST_FRAMES}")


def fold(labels: tuple[str, ...]) -> str:
    """The format has no escapes, so a semicolon in a name becomes a colon."""
    return "\n".join(labels).replace(";", ":").replace("\n", ";")


def write_folded(stacks: NamedStacks) -> Iterator[str]:
    for labels, weight in sorted(stacks.weights.items(), key=itemgetter(0)):
        yield f"{fold(labels)} {weight}\n"


def function_weights(stacks: NamedStacks) -> tuple[Counter[str], Counter[str]]:
    """Each function's own weight, and its weight with all that it calls."""
    own, total = Counter[str](), Counter[str]()
    for labels, weight in stacks.weights.items():
        own[labels[-1]] += weight
        for label in set(labels[stacks.has_commands :]):  # a recursive function counts once
            total[label] += weight
    return own, total


def write_top(stacks: NamedStacks) -> str:
    own, total = function_weights(stacks)
    whole = stacks.weights.total() or 1
    width = max(len(str(whole)), len("total"))
    rows = [f"{'self':>{width}} {'%':>6}  {'total':>{width}} {'%':>6}  function ({stacks.unit})"]
    for label in sorted(total, key=lambda label: (-own[label], -total[label], label)):
        cells = (f"{n:{width}} {100 * n / whole:6.2f}" for n in (own[label], total[label]))
        rows.append("  ".join((*cells, label)))
    return "\n".join(rows) + "\n"
