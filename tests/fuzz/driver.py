"""Runs one target under atheris: `python -m tests.fuzz.driver TARGET LIBFUZZER-ARGUMENTS...`."""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["indexer", "symserver"], enable_loader_override=False):
    from tests.fuzz import targets

    target = targets.load(sys.argv.pop(1))


def try_one(data):
    with contextlib.suppress(*targets.REFUSALS):
        target.run(data)


atheris.Setup(sys.argv, try_one)
atheris.Fuzz()
