"""Checks the size in a kernel's `symbol+offset/size`, often all that tells builds apart."""

import re

from symserver.text.lookups import Answer, Lookups, Spot, refusal

# The API names the symbols that share a name only in its hint. Each is verified before use.
_NAMESAKES = re.compile(r"(?<!\d)(\d++) symbols are named \S+ ((?:0x[0-9a-f]+(?:, )?)+)")
_MOST_PADDING = 128


def probes(start: Spot, size: int) -> list[Spot]:
    """The symbol's first byte, its last, and the one after."""
    return [start._replace(offset=start.offset + step) for step in (0, size - 1, size)]


def start_of(spot: Spot) -> Spot:
    return spot._replace(offset=0, is_return=False)


def look_up_sized(lookups: Lookups, spot: Spot, size: int) -> Answer:
    answer = lookups[spot]
    if "ambiguous_symbol" in answer.result.reasons:
        return _pick_namesake(lookups, spot, size) or answer
    symbol = lookups[start_of(spot)].result.symbol
    if symbol is None or _has_size(lookups, start_of(spot), size):
        return answer
    ours = f"{symbol.size:#x}" if symbol.size else "another size"
    return refusal(
        "size_mismatch",
        f"{spot.symbol} has {size:#x} bytes in the trace but {ours} in build {spot.build_id}:"
        " the trace is from another build.",
    )


def _has_size(lookups: Lookups, start: Spot, size: int) -> bool:
    """kallsyms has no sizes. It counts up to the next symbol, so its size includes padding."""
    first, last, after = (lookups[spot].result for spot in probes(start, size))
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
    lookups.fetch(padding)
    return not any(lookups[spot].result.symbol for spot in padding)


def _pick_namesake(lookups: Lookups, spot: Spot, size: int) -> Answer | None:
    listed = _NAMESAKES.search(lookups[spot].result.hint or "")
    if not listed:
        return None
    addresses = {int(word, 16) for word in re.findall(r"0x\w+", listed[2])}
    starts = [Spot(spot.build_id, "virtual", None, address) for address in addresses]
    lookups.fetch(probe for start in starts for probe in probes(start, size))
    symbols = [lookups[start].result.symbol for start in starts]
    if len(starts) != int(listed[1]) or not all(s and s.name == spot.symbol for s in symbols):
        return None  # one that cannot be measured may be the right one
    fitting = [start for start in starts if _has_size(lookups, start, size)]
    if len(fitting) != 1:
        return None
    return lookups[spot._replace(symbol=None, offset=fitting[0].offset + spot.offset)]
