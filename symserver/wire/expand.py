"""Turns the compact form, in which results travel, into the objects of the public interface."""

from msgspec.structs import replace

from symserver.wire.response import (
    CompactModuleResult,
    Frame,
    ModuleHeader,
    ModuleResult,
    Result,
    Symbol,
)


def expand(module: CompactModuleResult) -> ModuleResult:
    """Raises ValueError or LookupError if the details are missing or the columns do not agree."""
    if (details := module.details) is None:
        raise ValueError("it has no details")
    # In these two lists, the index -1 for "none" finds the last item.
    strings = [*module.strings, None]
    chains = [*_chains(module, details.linkage_names, strings), ()]
    columns = details.addresses, details.symbol_names, details.symbol_offsets, details.symbol_sizes
    results = [
        Result(
            address=address,
            symbol=Symbol(strings[name] or "", offset, size or None) if name >= 0 else None,
            frames=[*chains[innermost]],
        )
        for innermost, address, name, offset, size in zip(module.results, *columns, strict=True)
    ]
    for key, reasons in module.reasons.items():
        position = int(key)
        results[position] = replace(results[position], reasons=[*reasons], hint=details.hints[key])
    for symbol in details.ambiguous_symbols:
        for position in symbol.positions:
            results[position] = replace(results[position], symbol_addresses=symbol.addresses)
    for key, extras in details.extras.items():
        frames = results[int(key)].frames
        frames[:] = [replace(frame, **more) for frame, more in zip(frames, extras, strict=True)]
    header = {name: getattr(module, name) for name in ModuleHeader.__struct_fields__}
    return ModuleResult(**header, results=results)


def _chains(
    module: CompactModuleResult, linkage_names: list[int], strings: list[str | None]
) -> list[tuple[Frame, ...]]:
    """Returns each frame followed by its callers, which always come before it in `frames`."""
    chains: list[tuple[Frame, ...]] = []
    for row, linkage_name in zip(module.frames, linkage_names, strict=True):
        function, file, line, column, caller = row
        frame = Frame(
            function=strings[function],
            linkage_name=strings[linkage_name],
            file=strings[file],
            line=line if line and file >= 0 else None,
            column=column if column and file >= 0 else None,
            inlined=caller >= 0,
        )
        chains.append((frame, *chains[caller]) if caller >= 0 else (frame,))
    return chains
