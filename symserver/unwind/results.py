"""Symbolizes unwound stacks, asking for each distinct address once."""

from collections.abc import Sequence

from msgspec.structs import replace

from indexer.base.text import path_text
from symserver.process.batcher import Batcher, CodeAddress, code_address, unresolved
from symserver.process.model import MemoryMap, ProcessMapping
from symserver.unwind.stack import HINTS, UnwoundStack
from symserver.wire.crashes.unwind import StackResult, UnwoundThread
from symserver.wire.provider import SymbolProvider

_OUTSIDE_CODE = unresolved("outside_code", "No code is mapped at this address.")
_NO_BUILD_ID = unresolved("no_build_id", HINTS["no_build_id"])


def symbolize_stacks(
    symbolizer: SymbolProvider, memory_map: MemoryMap, stacks: Sequence[UnwoundStack]
) -> list[UnwoundThread]:
    frames = dict.fromkeys(frame for stack in stacks for frame in stack.frames())
    located = {(at, is_return): memory_map.find(at - is_return) for at, is_return in frames}
    for module in {mapping.module for mapping in located.values() if mapping}:
        if module.build_id:
            symbolizer.note_path(module.build_id, module.path)
    batcher = Batcher(symbolizer)
    addresses = {
        frame: code_address(memory_map, mapping, *frame)
        for frame, mapping in located.items()
        if mapping and mapping.module.build_id
    }
    batcher.fetch(addresses.values())
    known = {
        frame: _result(batcher, mapping, addresses.get(frame), *frame)
        for frame, mapping in located.items()
    }
    threads = []
    for stack in stacks:
        results = [known[frame] for frame in stack.frames()]
        for position in stack.guessed:
            results[position] = replace(results[position], guessed=True)
        for position in stack.signal_frames:
            results[position] = replace(results[position], signal_frame=True)
        hint = HINTS.get(stack.stopped or "")
        threads.append(UnwoundThread(results=results, stopped=stack.stopped, hint=hint))
    return threads


def _result(
    batcher: Batcher,
    mapping: ProcessMapping | None,
    address: CodeAddress | None,
    at: int,
    is_return: bool,
) -> StackResult:
    answer = batcher[address] if address else _NO_BUILD_ID if mapping else _OUTSIDE_CODE
    return StackResult(
        address=hex(at),
        symbol=answer.result.symbol,
        frames=answer.result.frames,
        reasons=answer.result.reasons,
        hint=answer.build_hint or answer.result.hint,
        module=path_text(mapping.path) if mapping and mapping.path else None,
        build_id=address.basis.build_id if address else None,
        return_address=is_return,
    )
