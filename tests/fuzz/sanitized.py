"""A copy of the project whose compiled modules have AddressSanitizer and coverage counters."""

import fcntl
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_FLAGS = "-O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,fuzzer-no-link"


def build(tree):
    """Brings `tree` up to date. Only what has changed is compiled again."""
    tree.mkdir(parents=True, exist_ok=True)
    parts = ["indexer", "symserver", "tests", "setup.py", "pyproject.toml", "README.md"]
    copy = ["rsync", "-a", "--delete", "--exclude=*.so", "--exclude=__pycache__", *parts, tree]
    compiler = {"CC": "clang-19", "LDSHARED": "clang-19 -shared", "CFLAGS": _FLAGS}
    with open(tree / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(copy, cwd=ROOT, check=True)
        command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(command, cwd=tree, env=os.environ | compiler, check=True)


def environment():
    site = Path(importlib.util.find_spec("atheris").origin).parents[1]
    return os.environ | {
        "LD_PRELOAD": str(site / "asan_with_fuzzer.so"),
        # Python never frees everything. The quarantine would count against the cap on memory.
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=64:malloc_context_size=2",
        "ASAN_SYMBOLIZER_PATH": "/usr/lib/llvm-19/bin/llvm-symbolizer",
        "PYTHONMALLOC": "malloc",  # so that Python's own buffers get red zones too
        "DEBUGINFOD_URLS": "",
    }
