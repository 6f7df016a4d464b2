"""The shapes of function names, which both the tables and those who ask them must know."""

import re

# After a name, this asks for all its versions, where the name alone means the default one.
ANY_VERSION = "@*"
# After a name, this also asks for the symbols that a kernel would print under that name.
ANY_LTO_SUFFIX = ".*"

# These are the suffixes that cleanup_symbol_name, in Linux's kernel/kallsyms.c, has been written
# to strip from the names of a kernel that clang built with link-time optimisation.
_LTO_SUFFIX = re.compile(r"(?<=.)(?:\.llvm\.[0-9a-f]+|\.[0-9]+|\$[0-9a-f]+|\.cfi_jt){1,4}$")
_OPERATOR = (
    r"\boperator(?:\(\)|\[\]|->\*?|<=>|<<(?!\w)=?|>>=?|\+\+|--|&&|\|\||[-+*/%^&|~!=<>]=?|,"
    r'|"" ?| [^(<\[+,;]{1,200})'
)
_TOKEN = re.compile(_OPERATOR + r"|->|[][(){}<>]")


def without_lto_suffix(name: str) -> str:
    return _LTO_SUFFIX.sub("", name) if "." in name or "$" in name else name


def outline(text: str) -> str:
    """Overwrites with underscores whatever stands in brackets, and the names of operators.

    `f<a, b>(int) const` becomes `f<____>(___) const`. The length stays, so a pattern can look for
    spaces, commas and brackets in the outline, and then cut `text` at the same positions.
    """
    pieces = []
    copied = angles = others = 0
    for token in _TOKEN.finditer(text):
        sign, was_outside = token[0], not (angles or others)
        if len(sign) > 1:
            if was_outside:
                pieces += [text[copied : token.start()], "_" * len(sign)]
                copied = token.end()
            continue
        if sign in "([{":
            others += 1
        elif sign in ")]}":
            others = max(others - 1, 0)
        elif not others:  # in parentheses, < and > may be comparisons, which have no partner
            angles = angles + 1 if sign == "<" else max(angles - 1, 0)
        if was_outside:
            pieces.append(text[copied : token.end()])
            copied = token.end()
        elif not (angles or others):
            pieces.append("_" * (token.start() - copied))
            copied = token.start()
    return "".join([*pieces, text[copied:]])
