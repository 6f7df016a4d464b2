"""C++ names, through LLVM's demangler, which needs help with one habit of gcc's.

For `Trait<T>::value` in a signature, gcc writes `sr`, a whole type, and the member. The ABI, and
so clang, has qualifiers there that later substitutions do not count. LLVM therefore refuses gcc's
form, or reads it and then takes the wrong types for the parameters. A cast has just gcc's
grammar: a type, then a name. So the name is demangled with casts, and those are spelled back.
"""

import re
from collections.abc import Callable, Iterable
from typing import TypeAlias

Demangler: TypeAlias = Callable[[str], str | None]

_SCOPE = re.compile(r"sr(?=[NST1-9])")
_CAST_CODE, _CAST = "dc", "dynamic_cast<"
# This also matches numbers that are no identifier's length: substitutions, parameters,
# array bounds, literals, constructors and unnamed types.
_TOKEN = re.compile(
    r"(?P<scope>sr(?=[NST1-9]))|(?P<length>[1-9][0-9]{0,4})|[ST][0-9A-Z]{0,3}_|S[a-z]|A[0-9]+_"
    r"|L[a-z]n?[0-9a-f]+E|LS[0-9A-Z]{0,3}_n?[0-9]+E|[CD][0-5]|(?:fp|Ut)[0-9]*_"
    r"|(?<=E)[0-9]{1,2}(?:_(?![_a-zA-Z]{2}[a-z])|E(?=[EL]))"
)
_BRACKET = re.compile(r"[<>()]")
# The text is searched once for each cast, so this limits its length times the number of casts.
_MOST_WORK = 1 << 22


def shows_clang(names: Iterable[bytes]) -> bool:
    """Whether clang mangled any of these names. It writes `sr3std` where gcc writes `srSt`."""
    return b"Xsr3std" in b"\0".join(names)


def demangle(name: str, llvm: Demangler, has_clang: bool) -> str | None:
    if "sr" not in name or not _SCOPE.search(name):
        return llvm(name)
    if has_clang:
        return llvm(name) or _demangle_as_gcc(name, llvm)
    return _demangle_as_gcc(name, llvm) or llvm(name)


def _demangle_as_gcc(name: str, llvm: Demangler) -> str | None:
    with_casts = _scopes_to_casts(name)
    text = llvm(with_casts) if with_casts != name else None
    if text is None or text.count(_CAST) * len(text) > _MOST_WORK:
        return None
    if re.search(rf"{_CAST_CODE}[NST1-9]", text):  # an identifier was changed by mistake
        return None
    if re.search(rf"[XTE_]{_CAST_CODE}[PR]", name):  # a real cast would be taken for a scope
        return None
    return _casts_to_scopes(text)


def _scopes_to_casts(name: str) -> str:
    pieces, copied, position = [], 0, 0
    while token := _TOKEN.search(name, position):
        position = token.end()
        if token["length"]:
            position += int(token[0])
        elif token["scope"]:
            pieces += [name[copied : token.start()], _CAST_CODE]
            copied = position
    return "".join([*pieces, name[copied:]])


def _casts_to_scopes(text: str) -> str | None:
    while (start := text.rfind(_CAST)) >= 0:
        scope_at = start + len(_CAST)
        scope_end = _closing(text, scope_at)
        if scope_end < 0 or not text.startswith(">(", scope_end):
            return None
        end = _closing(text, scope_end + 2)
        if end < 0 or text[end] != ")":
            return None
        scope, member = text[scope_at:scope_end], text[scope_end + 2 : end]
        text = f"{text[:start]}{scope}::{member}{text[end + 1 :]}"
    return text


def _closing(text: str, start: int) -> int:
    """Where the bracket that opened just before `start` closes; -1 if it does not."""
    angles = parentheses = 0
    for bracket in _BRACKET.finditer(text, start):
        sign, at = bracket[0], bracket.start()
        if sign in "()":
            parentheses += 1 if sign == "(" else -1
        elif not parentheses and text[at - 1] != " " and text[at - 2 : at + 1] != " <<":
            angles += 1 if sign == "<" else -1  # a comparison or a shift has a space before it
        if angles < 0 or parentheses < 0:
            return at
    return -1
