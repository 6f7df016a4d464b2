"""Compares what a command printed with what a guide shows.

The two must be equal, including every function, file, line number and message, but for these:

- A line that is only `...` stands for any number of lines.
- A build-id may be another one, but the same other one throughout the guide.
- Whatever `_VARYING` lists may have another value.
- In a row of a profile's table the numbers may differ, but not their signs or a missing value.
"""

import re

_VARYING = {
    "address": r"\b0x[0-9a-f]{3,}\b",  # shorter ones, such as a null pointer, do not vary
    "folder": r"/tmp/tmp\.\w{10}\b",
    "pid": r"(?<=^Process )\d+|(?<=^Thread )\d+",
    "date": r"\b\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC",
    "duration": r"(?<= in )\d+\.\d s\b",
    "size": r"\b\d+\.\d KiB(?: \(\d+%\))?",  # it depends on the compiler and on the folder's name
    "samples": r"\b[\d,]+(?= samples\b)",
    "all resolved": r"\bresolved (\d+)/\1 ",
}
_TABLE_ROW = re.compile(r"^(?: +(?:-|[+-]?\d[\d.]*)){4,}(?=  \w)", re.MULTILINE)
_BUILD_ID = re.compile(r"\b[0-9a-f]{40}\b")


def _without_varying(text):
    for name, pattern in _VARYING.items():
        text = re.sub(pattern, f"<{name}>", text, flags=re.MULTILINE)
    return _TABLE_ROW.sub(lambda row: " ".join(re.sub(r"[\d.]+", "N", row[0]).split()), text)


class Comparison:
    """One for each guide, because it remembers the build-ids."""

    def __init__(self):
        self._id_pairs = set()

    def matches(self, shown, printed):
        pattern = "".join(
            r"(?:.*\n)*?" if line == "...\n" else _BUILD_ID.sub("([0-9a-f]{40})", re.escape(line))
            for line in _without_varying(shown).splitlines(keepends=True)
        )
        match = re.fullmatch(pattern, _without_varying(printed))
        if not match:
            return False
        self._id_pairs.update(zip(_BUILD_ID.findall(shown), match.groups(), strict=True))
        sides = zip(*self._id_pairs, strict=True)
        return all(len(set(side)) == len(self._id_pairs) for side in sides)
