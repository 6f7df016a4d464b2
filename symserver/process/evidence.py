"""Tests a build against what the input says: the sizes of symbols, and offsets from them."""

from collections.abc import Iterable, Mapping

from symserver.process.batcher import AddressAnswer, Batcher, CodeAddress, unresolved
from symserver.process.model import Observation

_MOST_PADDING = 128


def is_another_build(evidence: Iterable[Observation], found: Mapping[int, tuple[str, int]]) -> bool:
    """Whether functions start elsewhere in the build than the input's `name+offset` says.

    `found` has, by address, the function and the offset from its symbol that the build gives.
    """
    agreements = [
        stated[1] == ours[1]
        for seen in evidence
        if (stated := seen.stated_name) and stated[1] >= 0 and (ours := found.get(seen.offset))
        if "@plt" not in stated[0] + ours[0]
    ]
    # perf also counts from labels inside functions, so a few differ even in the right build.
    return agreements.count(False) * 10 > len(agreements)


def size_probes(start: CodeAddress, size: int) -> list[CodeAddress]:
    """The addresses that test a symbol's size: its first byte, its last, and the one after."""
    return [start._replace(offset=start.offset + step) for step in (0, size - 1, size)]


def symbol_start(address: CodeAddress) -> CodeAddress:
    return address._replace(offset=0, is_return=False)


def look_up_sized(batcher: Batcher, address: CodeAddress, size: int) -> AddressAnswer:
    """Answers a kernel's `symbol+offset/size`, whose size is often all that tells builds apart."""
    answer = batcher[address]
    if "ambiguous_symbol" in answer.result.reasons:
        return _pick_namesake(batcher, address, size) or answer
    symbol = batcher[symbol_start(address)].result.symbol
    if symbol is None or _has_size(batcher, symbol_start(address), size):
        return answer
    ours = f"{symbol.size:#x}" if symbol.size else "another size"
    return unresolved(
        "size_mismatch",
        f"{address.symbol} has {size:#x} bytes in the trace but {ours} in build"
        f" {address.basis.build_id}: the trace is from another build.",
    )


def _has_size(batcher: Batcher, start: CodeAddress, size: int) -> bool:
    """The kernel prints the distance to the next symbol as the size, so that includes padding."""
    first, last, after = (batcher[probe].result for probe in size_probes(start, size))
    if first.symbol and first.symbol.size == size:
        return True
    if last.symbol and last.symbol.offset != size - 1:
        return False
    is_last = "outside_code" in after.reasons  # a module's last function reaches to the page's end
    if not is_last and not (after.symbol and after.symbol.offset == 0):
        return False
    end = (first.symbol.size if first.symbol else None) or size
    if size - end > _MOST_PADDING and not is_last:
        return False
    gap = range(start.offset + end, start.offset + min(size, end + _MOST_PADDING))
    padding = [start._replace(offset=offset) for offset in gap]
    batcher.fetch(padding)
    return not any(batcher[address].result.symbol for address in padding)


def _pick_namesake(batcher: Batcher, address: CodeAddress, size: int) -> AddressAnswer | None:
    """If several symbols have the name and only one of them has the size, answers from that one."""
    namesakes = batcher[address].result.symbol_addresses
    starts = [CodeAddress(address.basis, int(namesake, 16)) for namesake in namesakes]
    batcher.fetch(probe for start in starts for probe in size_probes(start, size))
    symbols = [batcher[start].result.symbol for start in starts]
    if not all(s and s.name == address.symbol for s in symbols):
        return None  # a namesake that cannot be measured may be the right one
    fitting = [start for start in starts if _has_size(batcher, start, size)]
    if len(fitting) != 1:
        return None
    return batcher[address._replace(symbol=None, offset=fitting[0].offset + address.offset)]
