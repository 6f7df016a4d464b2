"""Compiles the hot loops: every module with a .pxd beside it. The rest is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    # Neither introspection nor pickling is used, and both lengthen the build.
    "binding": False,
    "auto_pickle": False,
}

if __name__ == "__main__":  # cythonize's own worker processes import this file
    # Python's own -O3 -g would double the build time, and gain nothing.
    flags = [] if "-O" in os.environ.get("CFLAGS", "") else ["-O2", "-g0"]
    cores = os.cpu_count() or 1
    extensions = [
        Extension(
            ".".join(declarations.with_suffix("").parts),
            [str(declarations.with_suffix(".py"))],
            extra_compile_args=flags,
        )
        for package in ("indexer", "symserver")
        for declarations in sorted(Path(package).rglob("*.pxd"))
    ]
    setup(
        ext_modules=cythonize(
            extensions, build_dir="build/cython", compiler_directives=DIRECTIVES, nthreads=cores
        ),
        options={"build_ext": {"parallel": cores}},
    )
