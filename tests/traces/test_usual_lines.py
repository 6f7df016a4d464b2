"""The short cut for a form's usual lines must read a log just as the whole way does."""

import itertools
import random

import msgspec

from symserver.text.forms import FrameReader
from tests.traces.samples import SAMPLES

PATHS = ["/srv/app", "./a.out", "../lib/libstdc++.so.6", "/x/Sanitizer", "/x/build-id+1", "/a b"]
BUILD_IDS = ["", f" (BuildId: {'c5' * 20})", " (BuildId: 0123456789abcdef)", " (BuildId: 123)"]
CALLS = ["", "()", "() ", "(+0x12)", "(main+0x9) ", "(_start+0x21)", "(__restore_rt+0x0)"]
ADDRESSES = ["10", "401136", "0804a012", "55fe8379a295", "000055fe8379a295"]


def random_run(chance):
    pick, first = chance.choice, chance.randrange(3)
    numbers = range(first, first + chance.randrange(1, 6))
    kind = chance.randrange(4)
    if kind == 0:
        return pick(list(SAMPLES.values())).splitlines()[: chance.randrange(1, 9)]
    if kind == 1:
        return [f"{pick(PATHS)}{pick(CALLS)}[0x{pick(ADDRESSES)}]" for _ in numbers]
    if kind == 2:
        return [f"#{n}  0x00007f3c1a24624a n/a (libc.so.6 + 0x2724a)" for n in numbers[:1]]
    return [f"  #{n} 0x{pick(ADDRESSES)}  ({pick(PATHS)}+0x136){pick(BUILD_IDS)}" for n in numbers]


def described(frames):
    """Stacks and reports are told apart by the order in which they first appear."""
    numbers = {}
    for form, site in (found or (None, None) for found in frames):
        yield site and (
            form.name,
            msgspec.structs.asdict(site) | {"stack": numbers.setdefault(site.stack, len(numbers))},
            numbers.setdefault(site.report, len(numbers)),
        )


def test_the_short_cut_finds_the_same_frames_stacks_and_reports():
    chance = random.Random(1)
    lines = list(itertools.chain.from_iterable(random_run(chance) for _ in range(3000)))
    reader, frames, cut_short = FrameReader([]), [], set()
    for line in lines:
        if usual := reader.read_usual(line + "\n"):
            cut_short.add(usual[0])
        frames.append(usual or reader.read(line))
    assert cut_short == {form for form in reader.forms if form.usual_line}
    expected = described(list(map(FrameReader([]).read, lines)))
    for line, ours, theirs in zip(lines, described(frames), expected, strict=True):
        assert ours == theirs, line
