"""Terminal colour codes, which may stand anywhere in a frame."""

import re

_CODE = re.compile(r"(\x1b(?:\[[0-9;:?]*+[A-Za-z]|\(B))")


def plain(line: str) -> str:
    """Drops colour codes, and makes spaces of the no-break ones that pasted web pages have."""
    return (_CODE.sub("", line) if "\x1b" in line else line).replace("\xa0", " ")


def around(line: str, span: tuple[int, int]) -> tuple[str, str]:
    """Splits a coloured line around a span of its plain text. Codes in the span go after it."""
    if "\x1b" not in line:
        return line[: span[0]], line[span[1] :]
    before: list[str] = []
    after: list[str] = []
    position = 0
    for index, piece in enumerate(_CODE.split(line)):
        if index % 2:
            (before if position <= span[0] else after).append(piece)
        else:
            before.append(piece[: max(span[0] - position, 0)])
            after.append(piece[max(span[1] - position, 0) :])
            position += len(piece)
    return "".join(before), "".join(after)
