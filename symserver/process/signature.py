"""Reduces a stack to what stays the same whenever the same crash happens again."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from indexer.tables.demangle.namer import Namer
from indexer.tables.probes.model import PAGE_SIZE
from symserver.process import machinery

# No more calls than this are signed, which bounds the memory for a stack that never ends.
DEEPEST_STACK = 1024
# These parts of a name depend on the build, or on the demangler that printed it.
_NOISE = re.compile(
    r"^__GI_|::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\]| \[clone [^\[\]]*\]| \(\.[\w.]+\)$"
    r"|(?<=>) (?=>)"
)
# glibc picks one of several versions of a string function to suit the processor.
_PROCESSOR_VARIANT = re.compile(r"^__((?:mem|str|stp|wcs)[a-z]+)_(?:s?sse|avx|evex|erms)\w*")
_BRACKETED = re.compile(r"(?:::)?<[^<>]*>|\([^()]*\)")
_DEEPEST_BRACKETS = 16
_IS_QUALIFIED = re.compile(r"^[^<]*::|(?<!operator)\(")
_STATIC_FUNCTION = "_ZL"  # how the mangled name of one starts, outside any namespace
# Addresses closer than this are taken to have moved together when the process was laid out.
_ONE_MAPPING = 1 << 28


class StackCall(msgspec.Struct, frozen=True, gc=False):
    """One function in a stack. An inlined call is one of its own."""

    function: str | None
    module: str | None = None
    offset: int = 0  # in the module, or a run-time address if the module is unknown
    build_id: str | None = None
    linkage_name: str | None = None
    file: str | None = None
    is_interrupted: bool = False  # by a signal, so that the calls above it are the handler's


class Signature(NamedTuple):
    """Names run innermost first. A stack that was cut off in a recursion ends with its `cycle`."""

    names: tuple[str, ...]
    cycle: tuple[str, ...] = ()

    @property
    def functions(self) -> tuple[str, ...]:
        return self.names + self.cycle

    def __str__(self) -> str:
        return " <- ".join(self.functions)


def aliases(signatures: Collection[Signature]) -> dict[Signature, Signature]:
    """Finds the signatures that can only be a less complete view of one of the others.

    A stack may be cut off within a recursion, before its callers. And gcc records only the plain
    name of an inlined function that is private to its file, without its scope and parameters.
    """
    by_outline = defaultdict[tuple[object, ...], list[Signature]](list)
    for each in signatures:
        by_outline[len(each.cycle), *map(_plain_name, each.functions)].append(each)
    found = {}
    by_innermost = defaultdict[str, list[Signature]](list)
    for alike in by_outline.values():
        for each in alike:
            fuller = [one for one in alike if _abbreviates(each, one)]
            fullest = [one for one in fuller if not any(_abbreviates(one, f) for f in fuller)]
            if len(fullest) == 1:
                found[each] = fullest[0]
            if not each.cycle:
                by_innermost[each.names[0]].append(each)
    for each in signatures:
        if each.cycle:
            alike = [one for name in each.names[:1] or each.cycle for one in by_innermost[name]]
            whole = {found.get(one, one) for one in alike if _is_cut_from(each, one)}
            if len(whole) == 1:
                found[each] = whole.pop()
    return {alias: found.get(fuller, fuller) for alias, fuller in found.items()}


def _abbreviates(short: Signature, full: Signature) -> bool:
    pairs = zip(short.functions, full.functions, strict=True)
    return short != full and all(
        name == other or (name in other and not _IS_QUALIFIED.search(name)) for name, other in pairs
    )


def _is_cut_from(cut_off: Signature, whole: Signature) -> bool:
    depth = len(cut_off.names)
    is_longer = len(whole.names) > depth and whole.names[depth] in cut_off.cycle
    return is_longer and whole.names[:depth] == cut_off.names


def _without_brackets(name: str) -> str:
    for _ in range(_DEEPEST_BRACKETS):
        name, count = _BRACKETED.subn("", name)
        if not count:
            break
    return name


def _plain_name(name: str) -> str:
    """Gives `at` for `int ns::Table<int>::at(int) const`."""
    return _without_brackets(name).removesuffix(" const").rpartition("::")[2].rpartition(" ")[2]


class _Step(msgspec.Struct, frozen=True, gc=False):
    name: str
    bare_name: str  # without parameters and template arguments; "" if the call has no function
    is_unnamed_runtime: bool
    is_in_sanitizer: bool
    is_interrupted: bool


class Signer:
    def __init__(self) -> None:
        self._namer = Namer()
        self._names_of = functools.lru_cache(1 << 14)(self._normalise)

    def sign(self, calls: Sequence[StackCall]) -> Signature:
        steps = self._steps(calls)
        own = _without_machinery(_without_startup(_below_handler(steps)))
        return _without_recursion([step.name for step in own or steps])

    def _steps(self, calls: Iterable[StackCall]) -> list[_Step]:
        steps = []
        anchors: list[int] = []
        for call in calls:
            module, is_runtime, in_sanitizer = _origin(call.module, call.file)
            if call.function:
                is_static = (call.linkage_name or call.function).startswith(_STATIC_FUNCTION)
                name, bare_name = self._names_of(call.function, is_static)
            elif module:
                build = f"@{call.build_id[:8]}" if call.build_id else ""
                name, bare_name = f"{module}{build}+{call.offset:#x}", ""
            else:
                name, bare_name = _relative_address(call.offset, anchors), ""
            is_runtime = is_runtime and not call.function
            steps.append(_Step(name, bare_name, is_runtime, in_sanitizer, call.is_interrupted))
        return steps

    def _normalise(self, function: str, is_static: bool) -> tuple[str, str]:
        name = _NOISE.sub("", self._namer.from_symbol(_NOISE.sub("", function)).function)
        name = _PROCESSOR_VARIANT.sub(r"\1", name)
        bare_name = _without_brackets(name) or function
        # Its parameters are unknown wherever gcc has inlined it.
        return _plain_name(name) if is_static else name or function, bare_name


@functools.lru_cache(4096)
def _origin(path: str | None, file: str | None) -> tuple[str, bool, bool]:
    """Gives the module's name, whether it is a run-time library, and whether a sanitizer's code."""
    module = os.path.basename(path or "")
    is_runtime = bool(machinery.RUNTIME_LIBRARY.match(module))
    return module, is_runtime, bool(machinery.SANITIZER_FILE.search(f"{file} /{module}"))


def _relative_address(address: int, anchors: list[int]) -> str:
    """Randomisation moves whole pages, so it keeps low bits and the distances within a file."""
    if address < _ONE_MAPPING:  # only a program that is not randomised lies this low
        return hex(address)
    anchor = next((each for each in anchors if abs(each - address) < _ONE_MAPPING), None)
    if anchor is None:
        anchors.append(anchor := address)
    return f"?{anchor % PAGE_SIZE:03x}{address - anchor:+#x}"


def _below_handler(steps: list[_Step]) -> list[_Step]:
    for index, step in enumerate(steps):
        if step.is_interrupted or machinery.TRAMPOLINE.fullmatch(step.bare_name):
            return steps[index:]
    return steps


def _without_startup(steps: list[_Step]) -> list[_Step]:
    end = next(
        (at for at, step in enumerate(steps) if machinery.STARTUP.fullmatch(step.bare_name)),
        len(steps),
    )
    # Rust's is `app::main`, under a call from the runtime that only some builds show.
    mains = [at for at in range(end) if steps[at].bare_name.rpartition("::")[2] == "main"]
    if mains:
        return steps[: mains[-1] + 1]
    while end and steps[end - 1].is_unnamed_runtime:
        end -= 1
    return steps[:end]


def _without_machinery(steps: list[_Step]) -> list[_Step]:
    failures = [at for at, step in enumerate(steps) if machinery.FAILURE.fullmatch(step.bare_name)]
    start = failures[-1] + 1 if failures else 0
    for step in steps[start:]:
        # Without a failure above it, a nameless frame of the C library is where the fault was.
        if not (
            step.is_in_sanitizer
            or machinery.REPORTING.fullmatch(step.bare_name)
            or (failures and step.is_unnamed_runtime)
        ):
            break
        start += 1
    return steps[start:]


def _without_recursion(names: list[str]) -> Signature:
    """When a function occurs again, the calls between its two occurrences are dropped."""
    path: dict[str, None] = {}
    cycle: set[str] = set()
    for name in names:
        if name in path:
            while (dropped := path.popitem()[0]) != name:
                cycle.add(dropped)
            cycle.add(name)
        elif name not in cycle:
            cycle.clear()
        path[name] = None
    if not cycle:
        return Signature(tuple(path))
    # A deep recursion overflows, and is cut off, at any of its functions.
    return Signature(tuple(name for name in path if name not in cycle), tuple(sorted(cycle)))
