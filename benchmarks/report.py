"""Markdown tables, and the machine that their figures come from."""

import dataclasses
import os
import platform
import re
from pathlib import Path

from benchmarks import llvm, product
from benchmarks.processes import output_of


@dataclasses.dataclass(frozen=True)
class Figure:
    """Text for the table, and the unrounded number for the JSON file."""

    value: float
    text: str

    def __str__(self) -> str:
        return self.text


Row = dict[str, str | int | Figure]


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    note: str = ""

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        cells = [[_cell(row.get(column, "")) for column in columns] for row in self.rows]
        lines = ["| " + " | ".join(row) + " |" for row in [columns, ["---"] * len(columns), *cells]]
        grid = "\n".join(lines) if self.rows else "None."
        return "\n\n".join(filter(None, [f"## {self.title}", grid, self.note])) + "\n"


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value).replace("|", r"\|")


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> Figure:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return Figure(seconds, f"{_rounded(seconds * scale)} {unit}")


def size(count: float) -> Figure:
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6) if count >= 1e6 else ("kB", 1e3)
    return Figure(count, f"{_rounded(count / scale)} {unit}")


def share(part: float, whole: float) -> Figure:
    return Figure(part / whole, f"{part / whole:.3%}")


def ratio(ours: float, other: float) -> Figure:
    return Figure(ours / other, _rounded(ours / other))


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def machine() -> Row:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "Processor": model[1] if model else platform.machine(),
        "Cores": len(os.sched_getaffinity(0)),
        "Memory": size(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")),
        "System": platform.freedesktop_os_release()["PRETTY_NAME"],
        "Python": platform.python_version(),
        "symserver": _version(product.COMMAND),
        "LLVM": _version(llvm.SYMBOLIZER),
        "elfutils": _version("eu-addr2line"),
    }


def _version(program: str) -> str:
    return re.findall(r"\d+\.[\d.]+", output_of([program, "--version"]))[0]
