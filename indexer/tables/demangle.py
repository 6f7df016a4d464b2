"""From the name that a linker sees to the one in the source."""

import re
from typing import NamedTuple

import pycxxfilt

from indexer.base.text import to_text

# What gcc and LLVM append to the parts and specialised copies of one function.
_CLONE_SUFFIXES = re.compile(
    r"(?:\.(?:cold|localalias)(?:\.\d+)?"
    r"|\.(?:constprop|isra|part|lto_priv|llvm|__uniq|specialized|__part)\.\d+)+$"
)


class FunctionName(NamedTuple):
    function: str
    linkage_name: str  # "" where it is the same


class Namer:
    """Names the functions of one build."""

    def demangle(self, name: str) -> str | None:
        """None if `name` is in no known scheme; `name` itself if it is, but is garbled."""
        if not name.startswith(("_Z", "_R")):
            return None
        try:
            return pycxxfilt.demangle(name) or name
        except ValueError:
            return name

    def from_dwarf(self, raw_name: bytes, raw_linkage_name: bytes) -> FunctionName:
        name = to_text(raw_name)
        linkage_name = to_text(raw_linkage_name) or name
        # An unmangled linkage name is an assembler label, like glibc's __GI_malloc.
        function = self.demangle(linkage_name) or name or linkage_name
        return FunctionName(function, "" if linkage_name == function else linkage_name)

    def from_symbol(self, symbol: str) -> FunctionName:
        """The function that a symbol is part of: `main` for `main.cold` and for `main@@V2`."""
        name = symbol.partition("@")[0] or symbol
        if "." in name:
            name = _CLONE_SUFFIXES.sub("", name) or name
        function = self.demangle(name) or name
        return FunctionName(function, "" if function == name else name)
