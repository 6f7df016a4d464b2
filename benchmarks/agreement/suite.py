"""Runs the comparison for each binary, and reports shares and kinds."""

from collections import defaultdict
from collections.abc import Iterator

from benchmarks import binaries, llvm
from benchmarks.agreement import kinds, witnesses
from benchmarks.agreement.kinds import Difference, Kind
from benchmarks.agreement.symbols import SymbolTable
from benchmarks.bench import Bench
from benchmarks.binaries import Binary
from benchmarks.chains import Chain, Frame, chains_of_full
from benchmarks.report import Row, Table, share, verdict

_TARGET = 0.995
_LONGEST_NAME = 48


def agreement(bench: Bench) -> Iterator[Table]:
    shares: list[Row] = []
    explanations: list[Row] = []
    nameless: list[Row] = []
    for name in binaries.NAMES:
        if bench.quick and name in ("vmlinux", "libceph-common"):
            continue
        binary = bench.binary(name)
        addresses = binary.addresses(bench.address_count, bench.chance(f"agreement {name}"))
        with bench.store_of(binary).serving(prepare_after=0) as server:
            ours = chains_of_full(server.symbolize(binary.build_id, addresses)[1])
        theirs = llvm.chains(binary, addresses)
        symbols = SymbolTable(binary.debug_file)
        found = [
            kinds.differences(*answers, symbols)
            for answers in zip(addresses, ours, theirs, strict=True)
        ]
        found = _hear_witnesses(bench, binary, found)
        shares.append(_shares(binary, ours, theirs, found))
        explanations += _explanations(binary, found)
        if binary.supplements:
            nameless.append(_nameless(binary, addresses, ours, theirs, symbols))
    yield Table(
        "Whole inline chains against llvm-symbolizer",
        shares,
        "Strict: function, file, line and column of every frame are equal. llvm takes the outermost"
        " name from the symbol table, so the next column also accepts another spelling of that"
        " function. llvm does not read dwz files, so that row has no target.",
    )
    yield Table(
        "Every kind of disagreement", explanations, "An address counts under each kind that it has."
    )
    yield Table(
        "Frames without a name, in the dwz package",
        nameless,
        "Between functions: padding that the line table covers, but no symbol does.",
    )


def _hear_witnesses(
    bench: Bench, binary: Binary, found: list[list[Difference]]
) -> list[list[Difference]]:
    directory = witnesses.link_debug_files(binary, bench.new_directory())
    for witness, ask in (("eu-addr2line", witnesses.ask_elfutils), ("gdb", witnesses.ask_gdb)):
        undecided = {each for group in found for each in group if each.kind in kinds.NAME_KINDS}
        names = ask(binary, directory, sorted({each.address for each in undecided}))
        judged = {
            each: kinds.judge_by_witness(each, witness, names[each.address]) for each in undecided
        }
        found = [[judged.get(each, each) for each in group] for group in found]
    stubs = {each for group in found for each in group if each.kind == kinds.PLT_STUB}
    labels = witnesses.ask_objdump(binary, [each.address for each in stubs])
    judged = {each: kinds.judge_stub(each, labels[each.address]) for each in stubs}
    return [[judged.get(each, each) for each in group] for group in found]


def _shares(
    binary: Binary, ours: list[Chain], theirs: list[Chain], found: list[list[Difference]]
) -> Row:
    agrees = [all(each.kind == kinds.SPELLING for each in group) for group in found]
    agreeing = share(sum(agrees), len(agrees))
    # Agreeing about filler, of which neither knows anything, is easy.
    with_lines = [
        does_agree
        for does_agree, our, their in zip(agrees, ours, theirs, strict=True)
        if any(frame.line for frame in our + their)
    ]
    sides = [{difference.kind.who_is_right for difference in each} for each in found]
    return {
        "Binary": binary.name,
        "Build-id": binary.build_id,
        "Addresses": len(found),
        "Strict": share(found.count([]), len(found)),
        "With other spellings": agreeing,
        f"Target {_TARGET:.1%}": "" if binary.supplements else verdict(agreeing.value >= _TARGET),
        "Addresses with a line": len(with_lines),
        "Agreeing among those": share(sum(with_lines), len(with_lines) or 1),
        "llvm is right": sum(kinds.LLVM in each for each in sides),
        "Unexplained": sum(kinds.UNEXPLAINED in each for each in sides),
    }


def _explanations(binary: Binary, found: list[list[Difference]]) -> Iterator[Row]:
    by_kind: dict[Kind, list[Difference]] = defaultdict(list)
    for group in found:
        for kind, difference in {each.kind: each for each in group}.items():
            by_kind[kind].append(difference)
    for kind, cases in sorted(by_kind.items(), key=lambda item: -len(item[1])):
        # The shortest, since long C++ names hide the point.
        case = min(cases, key=lambda each: len(f"{each.ours}{each.theirs}"))
        yield {
            "Binary": binary.name,
            "Kind": kind.what,
            "Addresses": len(cases),
            "Right": kind.who_is_right,
            "Evidence": kind.evidence,
            "Example": f"{case.address:#x}",
            "Ours": _brief(case.ours),
            "llvm's": _brief(case.theirs),
        }


def _brief(frame: Frame | None) -> str:
    if frame is None:
        return "no frames"
    name = frame.function
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 2]}…{name[-_LONGEST_NAME // 2 :]}"
    return f"`{frame._replace(function=name, file=frame.file.rpartition('/')[2])}`"


def _nameless(
    binary: Binary,
    addresses: list[int],
    ours: list[Chain],
    theirs: list[Chain],
    symbols: SymbolTable,
) -> Row:
    def count(chains: list[Chain]) -> int:
        return sum(not frame.function for chain in chains for frame in chain)

    padding = [
        chain
        for address, chain in zip(addresses, ours, strict=True)
        if len(chain) == 1 and not chain[0].function and not symbols.is_in_a_symbol(address)
    ]
    return {
        "Binary": binary.name,
        "Our frames": sum(map(len, ours)),
        "Ours without a name": count(ours),
        "Of these, between functions": len(padding),
        "llvm's frames": sum(map(len, theirs)),
        "llvm's without a name": count(theirs),
        "Target: none in a function": verdict(count(ours) == len(padding)),
    }
