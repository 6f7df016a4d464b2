"""Asks other people's tools about the files that we write."""

import re

from tests.support.tools import run


def eu_addr2line(path, addresses, *flags):
    return run("eu-addr2line", "-afi", *flags, "-e", path, *map(hex, addresses))


def gnu_addr2line(path, addresses, *flags):
    return run("addr2line", "-afi", *flags, "-e", path, *map(hex, addresses))


def llvm_symbolizer(path, addresses):
    """With the place of each function's declaration, and discriminators."""
    text = run("llvm-symbolizer-19", "--verbose", "-a", f"--obj={path}", *map(hex, addresses))
    # A split build has a list of ranges where the same build in one piece has a start.
    return re.sub(r"  Function start address: .*\n", "", text)


_LOCATION = re.compile(r"(.*?)(?: \+ \d+)?(?: @ (.*):(\d+))?(?: \[inlined\])?")
_MARGIN = len("0x0123456789abcdef: ")


def gsym_chains(path, addresses):
    """Function, file and line of each frame."""
    asked = "".join(f"{address:#x} {path}\n" for address in addresses)
    chains = []
    for line in run("llvm-gsymutil-19", "--addresses-from-stdin", input=asked).splitlines():
        if line.startswith("0x"):
            chains.append([])
        if line and not line.endswith("is not in GSYM"):
            function, file, number = _LOCATION.fullmatch(line[_MARGIN:]).groups()
            chains[-1].append((function, file, int(number or 0)))
    return chains


def our_chains(module):
    """In the form of `gsym_chains`."""
    return [
        [(f.get("function", ""), f.get("file"), f.get("line", 0)) for f in result["frames"]]
        for result in module["results"]
    ]
