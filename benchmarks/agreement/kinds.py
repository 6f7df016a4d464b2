"""Sorts the differences between two chains into kinds, each with what the evidence says."""

import re
from typing import NamedTuple

from benchmarks.agreement.symbols import SymbolTable
from benchmarks.chains import Chain, Frame

OURS, LLVM, BOTH, UNEXPLAINED = "symserver", "llvm", "both", "**unexplained**"


class Kind(NamedTuple):
    what: str
    who_is_right: str = UNEXPLAINED
    evidence: str = ""


class Difference(NamedTuple):
    kind: Kind
    address: int
    ours: Frame | None
    theirs: Frame | None
    depth: int = 0  # from the innermost frame
    chain_length: int = 0


SPELLING = Kind(
    "outermost name is another spelling",
    BOTH,
    "symbol table: llvm's symbol covers the address, and is an alias or a suffixed copy of ours",
)
# The symbol table cannot settle these; other readers of the DWARF are asked.
NAMELESS_IN_LLVM = Kind("llvm has no name for an inlined frame")
INLINED_NAME = Kind("an inlined frame's name differs")
OUTERMOST_NAME = Kind("outermost name differs, and llvm's symbol is not at the address")
NAME_OF_SYMBOL = Kind("outermost name is neither an alias nor a copy of llvm's symbol")
PLT_STUB = Kind("we name a PLT stub; llvm nothing, or a symbol of another section")
NAME_KINDS = (NAMELESS_IN_LLVM, INLINED_NAME, OUTERMOST_NAME, NAME_OF_SYMBOL)


def differences(address: int, ours: Chain, theirs: Chain, symbols: SymbolTable) -> list[Difference]:
    if len(ours) != len(theirs):
        kind = _length_kind(address, ours, theirs, symbols)
        return [Difference(kind, address, next(iter(ours), None), next(iter(theirs), None))]
    found = []
    for depth, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        kinds = []
        if our.function != their.function:
            if depth == len(ours) - 1:
                kinds.append(_outermost_kind(address, our.function, their.function, symbols))
            else:
                kinds.append(INLINED_NAME if their.function else NAMELESS_IN_LLVM)
        if our[1:] != their[1:]:
            kinds.append(_position_kind(our, their, symbols))
        found += [Difference(kind, address, our, their, depth, len(ours)) for kind in kinds]
    return found


def _length_kind(address: int, ours: Chain, theirs: Chain, symbols: SymbolTable) -> Kind:
    if not theirs and ours[0].function.endswith("@plt"):
        return PLT_STUB
    if ours or len(theirs) > 1 or theirs[0].line:
        return Kind("the number of frames differs")
    what = "only llvm answers, with a bare symbol"
    if symbols.covering(theirs[0].function, address):
        return Kind(what, LLVM, "symbol table: that symbol is the nearest, in the same section")
    named = symbols.named(theirs[0].function)
    if named and all(address not in symbol.section for symbol in named):
        return Kind(what, OURS, "symbol table: that symbol belongs to another section")
    return Kind(what)


def _outermost_kind(address: int, ours: str, theirs: str, symbols: SymbolTable) -> Kind:
    if symbols.are_one_function(ours, theirs, address):
        return SPELLING
    if ours.endswith("@plt") and not symbols.covering(theirs, address):
        return PLT_STUB
    our_symbol, their_symbol = symbols.covering(ours, address), symbols.covering(theirs, address)
    if our_symbol and our_symbol.size and their_symbol and not their_symbol.size:
        return Kind(
            "llvm names a label inside the function",
            BOTH,
            "symbol table: ours has a size and covers the address; llvm's is nearer, with no size",
        )
    if their_symbol and theirs.startswith(ours) and not symbols.named(ours):
        return Kind(
            "our outermost name is missing or cut short",
            LLVM,
            "symbol table: llvm's symbol covers the address, and none has our name",
        )
    return NAME_OF_SYMBOL if their_symbol else OUTERMOST_NAME


def _position_kind(our: Frame, their: Frame, symbols: SymbolTable) -> Kind:
    if not our.file and not their.line and their.file in symbols.file_names:
        return Kind(
            "no line in either; llvm adds a file name",
            LLVM,
            "symbol table: it is an STT_FILE entry (often an object file), which we leave out",
        )
    field = "file" if our.file != their.file else "line" if our.line != their.line else "column"
    return Kind(f"a frame's {field} differs")


def judge_by_witness(difference: Difference, witness: str, names: list[str]) -> Difference:
    """A witness counts only if it sees as many frames, and gives exactly one side's name."""
    if len(names) != difference.chain_length:
        return difference
    heard, what = names[difference.depth], difference.kind.what
    frames = {OURS: difference.ours, LLVM: difference.theirs}
    claims = {side: frame.function for side, frame in frames.items() if frame and frame.function}
    for spell, how in ((str, "the same name"), (_unqualified, "that name, qualified")):
        sides = [side for side, name in claims.items() if spell(name) == spell(heard)]
        if sides == [OURS] and difference.kind == NAME_OF_SYMBOL:
            evidence = f"{witness} gives our name, and the symbol table llvm's"
            return difference._replace(kind=Kind(what, BOTH, evidence))
        if len(sides) == 1:
            return difference._replace(kind=Kind(what, sides[0], f"{witness} gives {how}"))
    return difference


def judge_stub(difference: Difference, label: str) -> Difference:
    if difference.ours and difference.ours.function == label:
        return difference._replace(kind=Kind(PLT_STUB.what, OURS, "objdump gives the same name"))
    if label.startswith("*ABS*"):
        evidence = "objdump: the stub of an indirect function, for which it has no name"
        return difference._replace(kind=Kind(PLT_STUB.what, OURS, evidence))
    return difference


def _unqualified(name: str) -> str:
    """`std::vector<int>::size() const` becomes `size`."""
    removed = 1
    while removed:
        name, removed = re.subn(r"<[^<>]*>|\([^()]*\)", "", name)
    return name.rpartition("::")[2].removesuffix(" const").strip()
