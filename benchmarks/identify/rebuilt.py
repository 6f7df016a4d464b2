"""A generated C program, built before and after small edits."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.binaries import Binary, build_id_of, code_of
from benchmarks.processes import output_of

_UNITS = 4
_FUNCTIONS_PER_UNIT = 150
_FUNCTIONS = _UNITS * _FUNCTIONS_PER_UNIT
_EDITED_UNIT = _UNITS // 2
_MIDDLE = "/* The middle of the unit. */\n"
_PRELUDE = """\
extern volatile long state[64];
extern long (*volatile hooks[8])(long, long);
static inline long checked(long x, int slot) {
  if (x < state[slot]) return hooks[slot & 7](x, slot);
  return x + slot;
}
"""
_MAIN = """\
volatile long state[64];
long (*volatile hooks[8])(long, long);
int main(void) { return step_0(1, 2); }
"""


def add_statement(source: str) -> str:
    before, after = source.split(_MIDDLE)
    return before + after.replace("{\n", "{\n  if (a > state[9]) state[3] = b * state[5];\n", 1)


def add_function(source: str) -> str:
    return source.replace(_MIDDLE, "long added(long a) {\n  return step_7(a, state[2]) + 1;\n}\n")


def _statement(chance: random.Random) -> str:
    call = f"step_{chance.randrange(_FUNCTIONS)}"
    slot, number = chance.randrange(64), chance.randrange(1 << chance.choice((4, 10, 20)))
    return chance.choice(
        (
            f"a += {call}(b, {number});",
            f"if (a & {number}) b = {call}(a, state[{slot}]);",
            f"while (state[{slot}] > b) b += {call}(a, b);",
            f"b = checked(a ^ {number}, {slot});",
            f"state[{slot}] = a * {number} + b;",
            f"a = (a >> {slot % 31}) ^ (b - state[{slot}]);",
            f"if (b < {number}) a -= state[{slot}]; else b |= state[{63 - slot}];",
            f"for (long i = 0; i < state[{slot}]; i++) a += state[i & 63] * b;",
        )
    )


def _unit(unit: int, chance: random.Random) -> Iterator[str]:
    yield _PRELUDE
    yield from (f"long step_{number}(long, long);\n" for number in range(_FUNCTIONS))
    for position in range(_FUNCTIONS_PER_UNIT):
        if position == _FUNCTIONS_PER_UNIT // 2:
            yield _MIDDLE
        number = unit * _FUNCTIONS_PER_UNIT + position
        yield f"__attribute__((noinline)) long step_{number}(long a, long b) {{\n"
        yield from (f"  {_statement(chance)}\n" for _ in range(chance.randint(2, 16)))
        yield "  return a + b;\n}\n"
    if unit == 0:
        yield _MAIN


class GeneratedProgram:
    """It needs no C library, so that clang alone builds it for any processor. It is never run."""

    def __init__(self, directory: Path, processor: str, chance: random.Random) -> None:
        self._directory = directory
        self._compiler = ["clang-19", f"--target={processor}-linux-gnu", "-O2", "-g", "-fPIE"]
        self._sources = ["".join(_unit(unit, chance)) for unit in range(_UNITS)]
        self._objects = [self._compile(*each, "o") for each in enumerate(self._sources)]

    def build(self, name: str, edit: Callable[[str], str] | None = None) -> Binary:
        objects = list(self._objects)
        if edit:
            source = edit(self._sources[_EDITED_UNIT])
            objects[_EDITED_UNIT] = self._compile(_EDITED_UNIT, source, "edited.o")
        stripped = self._directory / f"{name}-{'after' if edit else 'before'}"
        debug_file = stripped.with_suffix(".debug")
        _link(objects, stripped)
        output_of(["llvm-objcopy-19", "--only-keep-debug", stripped, debug_file])
        output_of(["llvm-objcopy-19", "--strip-all", stripped])
        return Binary(name, build_id_of(stripped), stripped, debug_file, (), code_of(stripped))

    def write_shuffled(self, path: Path, seed: int) -> None:
        """Writes a build that has its functions in an order of its own."""
        _link(self._objects, path, f"--shuffle-sections=.text*={seed}")

    def _compile(self, unit: int, source: str, suffix: str) -> Path:
        path, compiled = (self._directory / f"unit{unit}.{end}" for end in ("c", suffix))
        path.write_text(source)
        output_of([*self._compiler, "-ffunction-sections", "-c", path, "-o", compiled])
        return compiled


def _link(objects: list[Path], output: Path, *flags: str) -> None:
    output_of(["ld.lld-19", "-pie", "--build-id", "--entry=main", *flags, *objects, "-o", output])
