"""Crash reports whose true frames are known, and how programs would print them."""

import random
from functools import cached_property
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from benchmarks import llvm
from benchmarks.binaries import Binary

_PAGE = 4096


class Release:
    """One build of a module, and the path at which processes load it."""

    def __init__(self, binary: Binary, path: str) -> None:
        self.binary = binary
        self.path = path
        self.file_name = path.rpartition("/")[2]
        with binary.executable.open("rb") as stream:
            elf = ELFFile(stream)
            self.is_movable = elf["e_type"] == "ET_DYN"
            self._is_32_bit = elf.elfclass == 32
            self._exported_by_page: dict[int, list[tuple[range, str]]] = {}
            for symbol in elf.get_section_by_name(".dynsym").iter_symbols():
                if symbol["st_info"]["type"] == "STT_FUNC":
                    extent = range(symbol["st_value"], symbol["st_value"] + symbol["st_size"])
                    for page in range(extent.start // _PAGE, extent.stop // _PAGE + 1):
                        self._exported_by_page.setdefault(page, []).append((extent, symbol.name))

    @cached_property
    def _return_addresses(self) -> list[int]:
        return llvm.return_addresses(self.binary)

    def random_report(self, length: int, chance: random.Random) -> "Report":
        lowest = 0xF000_0000 if self._is_32_bit else 0x7F00_0000_0000
        bias = lowest + chance.randrange(1 << 15) * _PAGE if self.is_movable else 0
        return [
            TrueFrame(self, address - 1, address + bias, self._as_glibc_prints(address, bias))
            for address in chance.sample(self._return_addresses, length)
        ]

    def _as_glibc_prints(self, address: int, bias: int) -> str:
        """`backtrace_symbols_fd` counts from an exported function if one holds the address."""
        place = f"(+{address:#x})" if bias else ""
        for extent, name in self._exported_by_page.get(address // _PAGE, ()):
            if address in extent:
                place = f"({name}+{address - extent.start:#x})"
                break
        return f"{self.path}{place}[{address + bias:#x}]"


class TrueFrame(NamedTuple):
    release: Release
    instruction: int  # a virtual address in the call, or in the instruction that was interrupted
    run_time_address: int
    glibc_line: str


Report = list[TrueFrame]


class Log(NamedTuple):
    text: str
    line_numbers: list[range]  # of each report's frames, counted from 1


def write_log(reports: list[Report], bare: bool) -> Log:
    """The frames are in glibc's form, or if `bare` as a stripped Rust program prints them."""
    lines, line_numbers = [], []
    for report in reports:
        lines += ["The service has crashed.", "stack backtrace:"]
        line_numbers.append(range(len(lines) + 1, len(lines) + 1 + len(report)))
        for number, frame in enumerate(report):
            rust_line = f"{number:4}: {frame.run_time_address:#18x} - <unknown>"
            lines.append(rust_line if bare else frame.glibc_line)
    return Log("\n".join(lines) + "\n", line_numbers)
