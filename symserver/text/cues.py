"""Searches a line for the cues of all forms in one pass, since every line of a log is searched."""

from collections.abc import Iterable

from cython.cimports.libc.stdint import int64_t


def _slot(text: str, at: int64_t) -> int64_t:
    """Numbers the two characters at a place. Only those outside ASCII share a number."""
    return (ord(text[at]) & 127) << 7 | ord(text[at + 1]) & 127


class CueFinder:
    def __init__(self, cues: Iterable[tuple[str, int]]) -> None:
        """Takes each cue, in lower case and of two characters or more, with a bit to report."""
        self._by_start: list[tuple[tuple[str, int], ...]] = [()] * (128 * 128)
        for cue, bit in cues:
            self._by_start[_slot(cue, 0)] += ((cue, bit),)

    def bits_in(self, line: str) -> int:
        """Joins the bits of the cues that the line holds, in any case."""
        lowered: str = line.lower()
        found = 0
        at: int64_t
        for at in range(len(lowered) - 1):
            starting: tuple[tuple[str, int], ...] = self._by_start[_slot(lowered, at)]
            for cue, bit in starting:
                if lowered.startswith(cue, at):
                    found |= bit
        return found
