"""Brings our answers and llvm-symbolizer's into forms that can be compared."""

import json
import posixpath

from tests.support.tools import run, symbols

LEAF = [("twice", "h.h", 1), ("leaf", "a.c", 2)]


def chain(result):
    """Function, base name of the file, and line of each frame."""
    return [
        (f.get("function"), posixpath.basename(f.get("file", "")) or None, f.get("line"))
        for f in result["frames"]
    ]


def code_addresses(program, *names):
    """Every byte of these functions."""
    table = symbols(program)
    return [a for name in names for a in range(table[name][0], sum(table[name]))]


def exact_chain(result):
    return [
        (
            f.get("linkage_name") or f["function"],
            f.get("file"),
            f.get("line", 0),
            f.get("column", 0),
        )
        for f in result["frames"]
    ]


def llvm_chains(program, addresses):
    """In the form of `exact_chain`."""
    command = ("llvm-symbolizer-19", "--output-style=JSON", "--no-demangle", f"--obj={program}")
    lines = run(*command, input="\n".join(map(hex, addresses))).splitlines()
    return [
        [
            (
                f["FunctionName"],
                posixpath.normpath(f["FileName"]) if f["FileName"] else None,
                f["Line"],
                f["Line"] and f["Column"],
            )
            for f in json.loads(line)["Symbol"]
        ]
        for line in lines
    ]


def expand(module):
    """The chains of a compact module, as [function, file, line, column] lists."""

    def text(index):
        return module["strings"][index] if index >= 0 else None

    chains = []
    for frame in module["results"]:
        chains.append([])
        while frame >= 0:
            function, file, line, column, frame = module["frames"][frame]
            chains[-1].append([text(function), text(file), line, column])
    return chains
