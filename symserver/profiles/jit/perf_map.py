"""`perf-PID.map`, in which a JIT compiler names its code: `START SIZE NAME`, in hex."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path

from indexer.base.errors import Error, os_cause
from symserver.process.model import ProcessModule
from symserver.profiles.model import pid_of_jit_map
from symserver.profiles.text_lines import as_name, text_lines

_HEX = r"(?:0[xX])?([0-9a-fA-F]{1,16})"
_ENTRY = re.compile(rf"{_HEX}\s+{_HEX}\s+(.+)")


class JitMaps:
    def __init__(self, given: Iterable[str], directories: list[Path]) -> None:
        """A given map without a PID in its name serves every process that was given no other."""
        self._given: dict[int | None, Path] = {}
        self._directories = directories
        self._notes: list[str] = []
        for path in dict.fromkeys(map(Path, given)):
            if earlier := self._given.get(pid := pid_of_jit_map(str(path))):
                advice = "name each map perf-PID.map, after its own process"
                self._notes.append(
                    f"{earlier} was not used, since {path} takes its place: {advice}"
                )
            self._given[pid] = path
        self._unused = set(self._given.values())
        for path in self._unused:
            path.stat()

    def notes(self) -> Iterator[str]:
        yield from self._notes
        for path in sorted(self._unused):
            yield f"{path} was not used: the profile has no JIT code of that process"

    def names(self, module: ProcessModule, addresses: list[int]) -> dict[int, str] | None:
        """`addresses` must be sorted. A map has no times, so the last entry for an address wins."""
        if (path := self._find(module.pids)) is None:
            return None
        self._unused.discard(path)
        names: dict[int, str] = {}
        skipped = 0
        try:
            with path.open("rb") as file:
                for line in text_lines(file if file.seekable() else io.BytesIO(file.read())):
                    if match := _ENTRY.fullmatch(line.strip().lstrip("\ufeff")):
                        start, size = int(match[1], 16), int(match[2], 16)
                        first, last = (bisect_left(addresses, at) for at in (start, start + size))
                        names.update(dict.fromkeys(addresses[first:last], as_name(match[3])))
                    elif line.strip():
                        skipped += 1
        except OSError as error:
            if path in self._given.values():
                raise Error(f"{path}: {os_cause(error)}") from None
            self._notes.append(f"{path}: {os_cause(error)}")
            return None
        complaint = f", but for {skipped} of its lines, which are not START SIZE NAME"
        self._notes.append(f"{module.path}: took {path}{complaint if skipped else ''}")
        return names

    def _find(self, pids: tuple[int, ...]) -> Path | None:
        for pid in pids:
            if pid in self._given:
                return self._given[pid]
            if None not in self._given:
                for directory in self._directories:
                    if (path := directory / f"perf-{pid}.map").is_file():
                        return path
        return self._given.get(None)
