"""The package as it is installed, away from the checkout."""

import importlib
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.tools import address_of, build_program, run, split_program

ROOT = Path(__file__).parent.parent
DECLARATIONS = sorted([*ROOT.glob("indexer/**/*.pxd"), *ROOT.glob("symserver/**/*.pxd")])
COMPILED = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in DECLARATIONS}


def test_the_hot_loops_are_compiled():
    assert {"indexer.base.cursor", "indexer.dwarf.lines", "symserver.symbolize.full"} < {*COMPILED}
    for name in COMPILED:
        assert importlib.import_module(name).__file__.endswith(".so"), name


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_modules_call_one_another_directly(name):
    """Without the cimport everything still works, but through Python calls, 25 times slower."""
    source = COMPILED[name].with_suffix(".py").read_text()
    declared = COMPILED[name].read_text()
    for module, names in re.findall(r"^from (\S+) import (.+)$", source, re.MULTILINE):
        if module in COMPILED:
            classes = re.findall(r"cdef class (\w+)", COMPILED[module].read_text())
            for used in set(classes) & set(names.split(", ")):
                assert re.search(rf"from {module} cimport .*\b{used}\b", declared), used


def test_an_installed_copy_runs_the_main_job(tmp_path):
    """By way of an sdist and then a wheel, so both are shown to be complete."""
    checkout = tmp_path / "checkout"
    leftovers = shutil.ignore_patterns(".*", "build", "work", "*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, checkout, ignore=leftovers)
    quickly = {"CFLAGS": "-O0"}
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, checkout)
    [source] = tmp_path.glob("*.tar.gz")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python")
    run(*pip, "install", "--no-compile", source, env=quickly)
    shutil.rmtree(checkout)

    installed = {path.name for path in tmp_path.glob("venv/**/symserver/web/static/*")}
    assert installed == {path.name for path in ROOT.glob("symserver/web/static/*")}
    program = build_program(tmp_path / "tree")
    stripped, _ = split_program(program)
    command = tmp_path / "venv/bin/symserver"
    run(command, "index", "--data", "store", "tree", cwd=tmp_path)
    leaf = hex(address_of(program, "leaf"))
    printed = run(command, "symbolize", "--data", "store", "-e", stripped, leaf, cwd=tmp_path)
    assert re.findall(r"(\w+) at \S+/(\S+?:\d+)", printed) == [
        ("twice", "h.h:1"),
        ("leaf", "a.c:2"),
    ]
    with pytest.raises(AssertionError, match=r"needs asyncpg: .*\[cluster\]"):
        run(command, "status", "--data", "node", "--catalog", "postgresql:///a", cwd=tmp_path)
