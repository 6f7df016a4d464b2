"""Any number of distinct builds with sources, from one run of the compiler."""

import hashlib
import itertools
import random
from pathlib import Path
from typing import NamedTuple

from tests.support import tools

_BUILDS_PER_TREE = 6


class Build(NamedTuple):
    id: str
    program: Path
    digest: str

    def downloads(self):
        """Each route, with the file whose bytes it must give."""
        sources = [self.program.with_name(name) for name in tools.SOURCES]
        routes = {"debuginfo": self.program} | {f"source{path}": path for path in sources}
        return {f"/buildid/{self.id}/{route}": path for route, path in routes.items()}


class Factory:
    def __init__(self, directory, seed):
        self._directory, self._seed = directory, seed
        self._numbers = itertools.count()
        program = tools.build_program(directory / "XXXXXX/X")
        self._template, self._id = program.read_bytes(), bytes.fromhex(tools.build_id(program))
        self.leaf = tools.address_of(program, "leaf")

    def tree(self):
        name = f"{next(self._numbers):06}"
        return [self._build(f"{name}/{number}") for number in range(_BUILDS_PER_TREE)]

    def _build(self, place):
        """One source is its own. It shares the others with builds that are being deleted."""
        chance = random.Random(f"{self._seed} {place}")
        build_id = chance.randbytes(len(self._id))
        content = self._template.replace(self._id, build_id).replace(b"XXXXXX/X", place.encode())
        content += chance.randbytes(chance.choice([0, 20_000, 600_000]))
        own = {"a.c": f"{tools.SOURCES['a.c']}// {place}\n", "prog": content}
        directory = tools.write_files(self._directory / place, tools.SOURCES | own)
        return Build(build_id.hex(), directory / "prog", hashlib.sha256(content).hexdigest())
