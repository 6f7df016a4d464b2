"""Checks and answers the body of `POST /unwind`.

Workers import this module. It is apart from the route so that they need not load the web server.
"""

from itertools import pairwise

import msgspec

from indexer.arch import UNWINDABLE
from symserver.client.in_worker import ParentSymbolizer
from symserver.process.model import MemoryMap, listed_mapping
from symserver.symbolize.query import parse_number
from symserver.unwind.results import symbolize_stacks
from symserver.unwind.unwinder import Unwinder
from symserver.wire.build_id import parse_build_id
from symserver.wire.crashes.unwind import CodeMapping, UnwindRequest, UnwindResponse
from symserver.wire.decoding import decode_body
from symserver.wire.errors import RequestError


def unwind_in_worker(body: bytes, max_addresses: int) -> bytes:
    request = decode_body(body, UnwindRequest)
    architecture = UNWINDABLE[request.architecture]
    pc, sp = (architecture.registers[number] for number in (architecture.pc, architecture.sp))
    symbolizer, memory_map = ParentSymbolizer(), _memory_map(request.mappings)
    unwinder = Unwinder(symbolizer)
    space = unwinder.address_space(memory_map)
    stacks = []
    found = 0
    for position, thread in enumerate(request.threads):
        field = f"threads[{position}]"
        registers = {
            name: parse_number(value, f"{field}.registers.{name[:20]}")
            for name, value in thread.registers.items()
        }
        if pc not in registers or sp not in registers:
            raise RequestError(f"{field}.registers: give at least {pc} and {sp}")
        given = registers[sp] if thread.stack_address is None else thread.stack_address
        address = parse_number(given, f"{field}.stack_address")
        stacks.append(unwinder.unwind(space, architecture.name, registers, thread.stack, address))
        found += len(stacks[-1].addresses)
        if found > max_addresses:
            message = f"the stacks have more frames than max_addresses, {max_addresses}"
            raise RequestError(message, "too_large")
    return msgspec.json.encode(UnwindResponse(symbolize_stacks(symbolizer, memory_map, stacks)))


def _memory_map(mappings: list[CodeMapping]) -> MemoryMap:
    checked = []
    for position, mapping in enumerate(mappings):
        field = f"mappings[{position}]"
        start, end, offset = (
            parse_number(getattr(mapping, name), f"{field}.{name}")
            for name in ("start", "end", "offset")
        )
        if end <= start:
            raise RequestError(f"{field}.end: it must lie above start")
        build_id = mapping.build_id and parse_build_id(mapping.build_id, f"{field}.build_id")
        checked.append(listed_mapping(start, end, offset, build_id or None, mapping.path))
    memory_map = MemoryMap(checked)
    for lower, upper in pairwise(memory_map.mappings):
        if upper.start < lower.end:
            raise RequestError(f"mappings: those at {lower.start:#x} and {upper.start:#x} overlap")
    return memory_map
