"""Says what an incomplete answer lacks, and what to do about it."""

from functools import lru_cache

from indexer.tables.reasons import Reason

_HINTS = {
    Reason.MODULE_UNAVAILABLE: "See the module's status and hint.",
    Reason.OUTSIDE_CODE: "The address is not in this build's code. Check the build-id and the kind"
    " of address: one from a running process needs its mapping or load bias.",
    Reason.NEEDS_EXECUTABLE: "File offsets need the executable's segments, and only a debug file is"
    " stored. Index the executable, stripped or not, or ask by virtual address.",
    Reason.NEEDS_ANCHOR: "Only a copy of /proc/kallsyms is stored, and each boot has other"
    " addresses. Give this boot's _stext as the anchor, ask by symbol, or index the vmlinux.",
    Reason.AMBIGUOUS_SYMBOL: "Ask by address instead.",
    Reason.TOO_LARGE: "The debug information is past a limit. Raise that setting to have it read.",
    Reason.MALFORMED: "The debug information is damaged.",
    Reason.MISSING_DWZ: "Names are in a supplementary (dwz) file that is not stored. Index it:"
    " distributions ship it under /usr/lib/debug/.dwz.",
    Reason.MISSING_SPLIT_DWARF: "This unit was built with -gsplit-dwarf. Index its .dwo file, or"
    " the build's .dwp.",
    Reason.NO_SYMBOL: "No function or symbol covers the address. If the build is stripped, index"
    " its debug file. If that is stored already, the address lies between two functions.",
    Reason.NO_LINE_INFO: "No source line covers the address: the compiler made this code up, it was"
    " built without -g, or the build's debug file needs to be indexed.",
}


@lru_cache(maxsize=512)
def reason_names(reasons: int) -> list[str]:
    """Returns the API's names for these bits. The list is cached, so it must not be changed."""
    return [str(reason.name).lower() for reason in Reason(reasons)]


@lru_cache(maxsize=512)
def hint_for(reasons: int, detail: str) -> str:
    """The hint is for the first reason, since the others follow from that one."""
    return _HINTS[next(iter(Reason(reasons)))] + (f" ({detail})" if detail else "")
