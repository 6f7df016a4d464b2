"""Inline chains, in one shape for every tool that gives them."""

import posixpath
from typing import Any, NamedTuple


class Frame(NamedTuple):
    """Whatever is unknown is empty or 0."""

    function: str
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.function or '??'} {self.file or '??'}:{self.line}:{self.column}"


Chain = tuple[Frame, ...]  # innermost first


def normal_path(path: str) -> str:
    return posixpath.normpath(path) if path else ""


def chains_of_full(module: dict[str, Any]) -> list[Chain]:
    return [
        tuple(
            Frame(
                frame.get("linkage_name") or frame.get("function", ""),
                frame.get("file", ""),
                frame.get("line", 0),
                frame.get("column", 0),
            )
            for frame in result["frames"]
        )
        for result in module["results"]
    ]


def chains_of_compact(module: dict[str, Any]) -> list[Chain]:
    strings = [*module["strings"], ""]  # -1 is none

    def chain(at: int) -> Chain:
        frames = []
        while at >= 0:
            function, file, line, column, at = module["frames"][at]
            frames.append(Frame(strings[function], strings[file], line, column))
        return tuple(frames)

    return [chain(at) for at in module["results"]]


def positions(chain: Chain) -> list[tuple[str, int, int]]:
    return [(frame.file, frame.line, frame.column) for frame in chain]
