"""Unwinds the registers and stack bytes that `perf record --call-graph dwarf` saves."""

import functools
from collections import Counter
from collections.abc import Iterator

from symserver.process.identification import BuildIds
from symserver.profiles.mappings import MemoryMap
from symserver.profiles.model import VDSO
from symserver.profiles.perf_events import UserState
from symserver.profiles.vdso import own_vdso
from symserver.unwind import HINTS, Region, Unwinder
from symserver.wire.provider import SymbolProvider

_X86 = ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip")
# By their bits in perf's mask: see arch/*/include/uapi/asm/perf_regs.h in Linux.
_REGISTERS = {
    "x86_64": {bit: f"r{name}" for bit, name in enumerate(_X86)}
    | {8 + number: f"r{number}" for number in range(8, 16)},
    "i386": {bit: f"e{name}" for bit, name in enumerate(_X86)},
    "aarch64": {number: f"x{number}" for number in range(31)} | {31: "sp", 32: "pc"},
}
_TRUNCATED = "stack_truncated. Save more of each, as with --call-graph dwarf,65528."
_STACK_POINTERS = {"x86_64": "rsp", "i386": "esp", "aarch64": "sp"}
# By uname's name for the machine, and whether the process has 32 bits.
_ARCHITECTURES = {
    ("x86_64", False): "x86_64",
    ("aarch64", False): "aarch64",
    ("arm64", False): "aarch64",
    **{(machine, True): "i386" for machine in ("x86_64", "i386", "i486", "i586", "i686")},
}


@functools.lru_cache(16)
def _places(architecture: str, mask: int) -> list[tuple[str, int]]:
    bits = [bit for bit in range(64) if mask >> bit & 1]
    names = _REGISTERS[architecture]
    return [(names[bit], place) for place, bit in enumerate(bits) if bit in names]


class SampleUnwinder:
    def __init__(self, machine: str, symbolizer: SymbolProvider, build_ids: BuildIds) -> None:
        self._machine = machine
        self._early_ends = Counter[str]()
        self._guessed = 0
        self._build_ids = build_ids
        self._unwinder = Unwinder(symbolizer)
        if vdso := own_vdso():
            self._unwinder.add_image(vdso.build_id, vdso.image)
        self._space = functools.lru_cache(256)(
            lambda layout: self._unwinder.address_space(self._regions(layout))
        )

    def unwind(self, layout: MemoryMap, mask: int, state: UserState) -> list[int]:
        """The addresses to look up, innermost first."""
        architecture = _ARCHITECTURES.get((self._machine, state.is_32_bit))
        if architecture is None:
            bits = 32 if state.is_32_bit else 64
            self._early_ends[f"{bits}-bit code on {self._machine!r} is not unwound."] += 1
            return []
        registers = {name: state.registers[place] for name, place in _places(architecture, mask)}
        stack_address = registers.get(_STACK_POINTERS[architecture])
        if stack_address is None:
            self._early_ends["the stack pointer was not recorded."] += 1
            return []
        stack = self._unwinder.unwind(
            self._space(layout), architecture, registers, state.stack, stack_address
        )
        steps = zip(stack.addresses, stack.is_return_address, strict=True)
        addresses = [address - is_return for address, is_return in steps]
        self._guessed += bool(stack.guessed)
        if stack.stopped == "stack_truncated":
            self._early_ends[_TRUNCATED] += 1
        elif stack.stopped:
            last = layout.find(addresses[-1]) if addresses else None
            place = f" in {last.binary.label}" if last else ""
            self._early_ends[f"{stack.stopped}{place}. {HINTS[stack.stopped]}"] += 1
        return addresses

    def notes(self, total: int) -> Iterator[str]:
        for reason, count in self._early_ends.most_common():
            yield f"{count}/{total} stacks end early: {reason}"
        if self._guessed:
            yield (
                f"{self._guessed}/{total} stacks pass through code without unwind information,"
                " and may lack a frame there"
            )

    def _regions(self, layout: MemoryMap) -> list[Region]:
        regions = []
        for start, end, offset, binary, _ in layout.mappings:
            build_id = binary.build_id
            if binary.kind == "file" and binary.path != VDSO:
                build_id = self._build_ids.find(binary.path, build_id).build_id
            regions.append(Region(start, end, offset, build_id, binary.path))
        return regions
