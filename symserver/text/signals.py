"""Finds the signal trampoline in a stack. Neither it nor the frame after it is a return address."""

import re

from indexer.tables.probes.model import TRAMPOLINE_NAMES
from symserver.process.model import Doubt
from symserver.text.form import FrameSite
from symserver.wire.response import Result

_C_LIBRARY = re.compile(r"(?:libc|libpthread)[-.]")
_VDSO = re.compile(r"linux-(?:vdso|gate)|\[vdso")
_TRAMPOLINE_ALIGNMENT = 16

GUESS_HINT = (
    "The frame before looks like the signal trampoline, so this address was not stepped back."
    " Index the C library's debug file to be sure."
)


def is_trampoline(site: FrameSite, exact: Result) -> bool:
    """`exact` is the answer for the frame's address as it is, not stepped back."""
    if site.symbol in TRAMPOLINE_NAMES:
        return True
    symbol = exact.symbol
    return bool(symbol and symbol.offset == 0 and symbol.name in TRAMPOLINE_NAMES)


def may_be_trampoline(site: FrameSite, result: Result) -> bool:
    """Judges by the answer for the byte before, which spares most frames a second lookup.

    A trampoline is a symbol of its own, so an address well within another function is none.
    """
    symbol = result.symbol
    if symbol is None or not 0 < symbol.offset < (symbol.size or 0) - 1:
        return True
    return site.symbol in TRAMPOLINE_NAMES or looks_like_trampoline(site)


def doubt_after(site: FrameSite) -> Doubt:
    """Judges by the text alone whether the frame after this one is a return address."""
    if site.symbol:
        return Doubt.NO_RETURN if site.symbol in TRAMPOLINE_NAMES else Doubt.NONE
    if site.kind == "runtime" or _VDSO.match(site.module) or looks_like_trampoline(site):
        return Doubt.LIKELY_NO_RETURN
    return Doubt.MAYBE_NO_RETURN


def looks_like_trampoline(site: FrameSite) -> bool:
    """Guesses for a frame without a name: the trampoline is aligned, and most returns are not."""
    if site.symbol or site.offset % _TRAMPOLINE_ALIGNMENT:
        return False
    return bool(_C_LIBRARY.match(site.module.rpartition("/")[2]))
