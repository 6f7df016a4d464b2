"""The peers from LLVM."""

import json
import re
from pathlib import Path

from benchmarks.binaries import Binary
from benchmarks.chains import Chain, Frame, normal_path
from benchmarks.errors import require
from benchmarks.processes import Cost, measure

SYMBOLIZER = "llvm-symbolizer-19"
OBJDUMP = "llvm-objdump-19"
GSYMUTIL = "llvm-gsymutil-19"


def address_lines(addresses: list[int], suffix: str = "") -> str:
    return "".join(f"{address:#x}{suffix}\n" for address in addresses)


def _symbolizer(binary: Binary) -> list[str]:
    return [SYMBOLIZER, f"--obj={binary.debug_file}", "--no-debuginfod", "--inlines"]


def chains(binary: Binary, addresses: list[int], *flags: str) -> list[Chain]:
    command = [*_symbolizer(binary), "--output-style=JSON", "--no-demangle", *flags]
    lines = measure(command, address_lines(addresses))[1].splitlines()
    require(len(lines) == len(addresses), f"{SYMBOLIZER} left addresses out")
    return [_chain(line) for line in lines]


def _chain(line: str) -> Chain:
    frames = tuple(
        Frame(each["FunctionName"], normal_path(each["FileName"]), each["Line"], each["Column"])
        for each in json.loads(line)["Symbol"]
    )
    # One frame with nothing in it is how LLVM says that it has no answer.
    return () if frames == (Frame("", "", 0, 0),) else frames


def return_addresses(binary: Binary) -> list[int]:
    """The address of each instruction in .text that follows a call."""
    command = [OBJDUMP, "--disassemble", "--section=.text", "--no-show-raw-insn", "--no-debuginfod"]
    # If it finds this machine's debug file for the build, it reads that instead, which has no code.
    listing = measure([*command, "--debug-file-directory=/dev/null", binary.executable])[1]
    found = re.findall(r"\t(?:call[lq]?|blr?)\t.*\n(?= *([0-9a-f]+):)", listing)
    require(found, f"{OBJDUMP} found no call in {binary.executable}")
    return [int(address, 16) for address in found]


def time_symbolizer(binary: Binary, addresses: list[int]) -> Cost:
    """In its plain output style, which costs it less than JSON."""
    cost, text = measure(_symbolizer(binary), address_lines(addresses))
    require(text.count("\n\n") == len(addresses), f"{SYMBOLIZER} left addresses out")
    return cost


def convert_to_gsym(binary: Binary, gsym: Path) -> Cost:
    cost, _ = measure([GSYMUTIL, f"--convert={binary.debug_file}", f"--out-file={gsym}", "--quiet"])
    require(gsym.exists(), f"{GSYMUTIL} wrote nothing")
    return cost


def time_gsym_lookups(gsym: Path, addresses: list[int]) -> Cost:
    cost, text = measure([GSYMUTIL, "--addresses-from-stdin"], address_lines(addresses, f" {gsym}"))
    answered = len(re.findall(r"(?m)^0x[0-9a-f]+: (?!error)", text))
    require(answered > len(addresses) / 2, f"{GSYMUTIL} answered only {answered} addresses")
    return cost
