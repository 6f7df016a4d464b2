"""Turns a profile's stacks into lists of names, and writes them as folded stacks or a table."""

import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Literal, NamedTuple, TypeVar

from indexer.base.errors import LimitError
from indexer.base.text import printable
from symserver.process.model import ProcessModule
from symserver.profiles.model import Line, Measure, Profile, ProfileSite
from symserver.profiles.resolve import ProfileNames

Role = Literal["command", "user", "inlined", "kernel", "jit", "unresolved"]
# This bounds the frames of all distinct stacks together, because a small pprof file can refer to
# one long inline chain any number of times.
_MOST_FRAMES = 1 << 28
_UNKNOWN = "[unknown]"

Part = TypeVar("Part")


class NamedStacks(NamedTuple):
    weights: Counter[tuple[str, ...]]  # outermost first
    roles: dict[str, Role]
    measure: Measure
    has_commands: bool  # whether each stack starts with its thread's name

    @property
    def unit(self) -> str:
        return printable(self.measure.label)


class _Labels(NamedTuple):
    by_site: list[list[str]]  # outermost first
    roots: dict[str, list[str]]  # what a stack starts with, by its thread's name
    roles: dict[str, Role]


def _label(profile: Profile, names: ProfileNames, show_modules: bool) -> _Labels:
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
    commands = {stack.command for stack in profile.stacks}
    has_commands = any(commands)
    roots = {name: [printable(name) or _UNKNOWN] * has_commands for name in commands}
    return _Labels(by_site, roots, roles)


def name_stacks(profile: Profile, names: ProfileNames, *, show_modules: bool) -> NamedStacks:
    by_site, roots, roles = _label(profile, names, show_modules)
    weights = Counter[tuple[str, ...]]()
    for parts, weight in _weighed_stacks(profile, by_site, roots, [_UNKNOWN]):
        weights[tuple(chain.from_iterable(parts))] += weight
    return NamedStacks(weights, roles, profile.measures[profile.shown], any(roots.values()))


def _weighed_stacks(
    profile: Profile, by_site: list[Part], roots: dict[str, Part], unknown: Part
) -> Iterator[tuple[list[Part], int]]:
    """Yields the parts of each stack that has any weight, outermost first."""
    for stack, values in profile.stacks.items():
        if weight := values[profile.shown]:
            parts = map(by_site.__getitem__, stack.sites[::-1]) if stack.sites else [unknown]
            yield [roots[stack.command], *parts], weight


def _check_frame_count(profile: Profile, depths: list[int]) -> None:
    """`depths` has the number of frames at each site. They are added up only if in doubt."""
    stacks = [stack.sites for stack in profile.stacks]
    may_exceed = sum(map(len, stacks)) * max(depths, default=0) > _MOST_FRAMES
    if may_exceed and sum(map(depths.__getitem__, chain.from_iterable(stacks))) > _MOST_FRAMES:
        raise LimitError(f"the profile's stacks have more frames than the limit, {_MOST_FRAMES}")


def fold(labels: tuple[str, ...]) -> str:
    """The format has no escapes, so a semicolon in a name becomes a colon."""
    return "\n".join(labels).replace(";", ":").replace("\n", ";")


def write_folded(profile: Profile, names: ProfileNames, *, show_modules: bool) -> Iterator[str]:
    """A stack is held as bytes, which take less time and memory to add up and sort than labels.

    Each label is its rank among all labels, in big-endian order, so that both sort alike.
    """
    by_site, roots, _ = _label(profile, names, show_modules)
    ranked = sorted({_UNKNOWN}.union(*by_site, *roots.values()))
    codes = {label: rank.to_bytes(4, "big") for rank, label in enumerate(ranked)}
    texts = {int.from_bytes(code, sys.byteorder): fold((label,)) for label, code in codes.items()}

    def encode(labels: list[str]) -> bytes:
        return b"".join(map(codes.__getitem__, labels))

    coded_sites = list(map(encode, by_site))
    coded_roots = {name: encode(labels) for name, labels in roots.items()}
    weights = defaultdict[bytes, int](int)
    for parts, weight in _weighed_stacks(profile, coded_sites, coded_roots, codes[_UNKNOWN]):
        weights[b"".join(parts)] += weight
    return (
        f"{';'.join(map(texts.__getitem__, memoryview(stack).cast('I')))} {weights[stack]}\n"
        for stack in sorted(weights)
    )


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
