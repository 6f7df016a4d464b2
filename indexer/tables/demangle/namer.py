"""Chooses the language that a name is in, by the name and by what its build shows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from indexer.base.text import to_text
from indexer.tables.demangle import cxx, go, ocaml, rust
from indexer.tables.demangle.guard import GuardedDemangler

PLT_SUFFIX = "@plt"
_LONGEST_NAME = 1 << 16
_MOST_KNOWN = 48 << 20  # bytes
# What gcc and LLVM append to the parts and specialised copies of one function.
_CLONE_SUFFIX = re.compile(
    r"\.(?:(?:cold|localalias)(?:\.\d+)?"
    r"|(?:constprop|isra|part|lto_priv|llvm|__uniq|specialized|__part)\.\d+)"
)
# This matches a symbol's version, but not the @ in NASM's local labels, such as ..@5.loop.
_VERSION = re.compile(r"(?<=[^.@])@@?[^@]*$")


class FunctionName(NamedTuple):
    function: str
    linkage_name: str  # "" if it is the same as `function`


class Dialect(msgspec.Struct, frozen=True):
    """Facts about a build's compilers that demangling needs and that a single name cannot tell."""

    ocaml_separator: str = ""  # "" where the build does not show it
    has_go: bool = False
    has_clang: bool = False


def find_dialect(names: Sequence[bytes], has_go: bool, has_clang: bool) -> Dialect:
    has_clang = has_clang or cxx.shows_clang(names)
    return Dialect(ocaml.find_separator(names), has_go, has_clang)


class Namer:
    """Names the functions of one build. A name that cannot be demangled stays as it is."""

    def __init__(self, dialect: Dialect | None = None) -> None:
        self.dialect = dialect or Dialect()
        self._llvm = GuardedDemangler()
        # Results are remembered, because the same template functions appear in many units.
        self._known: dict[bytes, FunctionName] = {}
        self._known_size = 0

    def from_dwarf(self, raw_name: bytes, raw_linkage_name: bytes) -> FunctionName:
        if not raw_linkage_name.startswith((b"_Z", b"_R")):
            return self._read(raw_name, raw_linkage_name)
        if (found := self._known.get(raw_linkage_name)) is None:
            if self._known_size > _MOST_KNOWN:
                self._known, self._known_size = {}, 0
            found = self._known[raw_linkage_name] = self._read(raw_name, raw_linkage_name)
            self._known_size += len(found.function) + 2 * len(raw_linkage_name) + 300
        return found

    def _read(self, raw_name: bytes, raw_linkage_name: bytes) -> FunctionName:
        name = to_text(raw_name)
        linkage_name = to_text(raw_linkage_name) or name
        if self.dialect.has_go and not raw_linkage_name and "." in name:
            return self.from_go(name)
        function = self._demangle(_without_clone_suffixes(linkage_name))
        if function is None:
            # An unmangled linkage name is an assembler label, like glibc's __GI_malloc.
            is_garbled = linkage_name.startswith(("_Z", "_R"))
            function = linkage_name if is_garbled else name or linkage_name
        return _pair(function, linkage_name)

    def from_symbol(self, symbol: str) -> FunctionName:
        """The function that a symbol is part of: `main` for `main.cold` and for `main@@V2`."""
        name = _without_clone_suffixes(_VERSION.sub("", symbol) if "@" in symbol else symbol)
        function = self._demangle(name) or name
        if symbol.endswith(PLT_SUFFIX) and symbol != PLT_SUFFIX:
            return _pair(function + PLT_SUFFIX, name + PLT_SUFFIX)
        return _pair(function, name)

    def from_go(self, name: str) -> FunctionName:
        """Keeps suffixes, because in Go `main.cold` is a function of its own."""
        return _pair(go.as_printed(name), name)

    def _demangle(self, name: str) -> str | None:
        if len(name) > _LONGEST_NAME:
            return None
        if name.startswith("_Z"):
            return rust.demangle_legacy(name) or cxx.demangle(
                name, self._llvm.demangle, self.dialect.has_clang
            )
        if name.startswith("_R"):
            return self._llvm.demangle(rust.without_suffix(name))
        if name.startswith("caml"):
            return ocaml.demangle(name, self.dialect.ocaml_separator)
        return None


def _pair(function: str, linkage_name: str) -> FunctionName:
    return FunctionName(function, "" if linkage_name == function else linkage_name)


def _without_clone_suffixes(name: str) -> str:
    if "." not in name:
        return name
    end = len(name)
    for suffix in reversed(list(_CLONE_SUFFIX.finditer(name, 1))):
        if suffix.end() != end:
            break
        end = suffix.start()
    return name[:end]
