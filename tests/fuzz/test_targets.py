"""Each fuzzing target on its seeds, and on seeded damage to them. `scripts/fuzz` goes deeper."""

import contextlib
import random

import pytest

from tests.fuzz import targets

_INPUTS = 150
_EDGES = [
    b"\0",
    b"\x7f",
    b"\x80",
    b"\xff",
    b"\0" * 8,
    b"\xff" * 4,
    b"\xff" * 10,
    b"\xff\xff\xff\x7f",
]


def damaged(seed, chance):
    data = bytearray(seed)
    for _ in range(chance.choice([1, 2, 4, 16])):
        at = chance.randrange(len(data) + 1)
        patch = chance.choice([chance.randbytes(1), chance.choice(_EDGES)])
        data[at : at + len(patch)] = patch
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.1 else data)


@pytest.mark.parametrize("name", targets.NAMES)
def test_sound_input_is_read_and_damage_is_at_worst_refused(name, tmp_path):
    target = targets.load(name)
    seeds = list(target.seeds(tmp_path))
    for seed in seeds:
        target.run(seed)
    chance = random.Random(name)
    for _ in range(_INPUTS):
        data = damaged(chance.choice(seeds), chance)
        (tmp_path / "last-input").write_bytes(data)
        with contextlib.suppress(*targets.REFUSALS):
            target.run(data)
