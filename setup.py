"""Compiles the hot loops: every module with a .pxd beside it. The rest is in pyproject.toml."""

import os
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    # Neither introspection nor pickling is used, and both lengthen the build.
    "binding": False,
    "auto_pickle": False,
}
# Cython's own helpers are compiled once, into this module, instead of into every module.
SHARED_MODULE = "indexer.base._cython_utility"
# No module uses these helpers, and they take longer to compile than all the others together.
UNUSED_FEATURES = ["MemoryView", "CythonFunction"]
CORES = len(os.sched_getaffinity(0))


class CompileModules(build_ext):
    """Runs Cython only when modules are built, so that an sdist does not wait for it."""

    def run(self):
        from Cython.Build import cythonize  # slow to import, and pip runs this file three times

        Path("build/cython").mkdir(parents=True, exist_ok=True)
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            nthreads=CORES,
            shared_utility_qualified_name=SHARED_MODULE,
            shared_utility_features_disabled=UNUSED_FEATURES,
        )
        c_files = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = c_files[extension.name]
        # The longest go first, so that no core is left waiting for one at the end.
        self.extensions.sort(key=lambda each: os.path.getsize(each.sources[0]), reverse=True)
        super().run()


if __name__ == "__main__":  # cythonize's own worker processes import this file
    # -O1 compiles about a quarter faster than -O2. scripts/release gives wheels -O2.
    flags = [] if "-O" in os.environ.get("CFLAGS", "") else ["-O1", "-g0", "-w"]
    extensions = [
        Extension(
            ".".join(declarations.with_suffix("").parts),
            [str(declarations.with_suffix(".py"))],
            extra_compile_args=flags,
        )
        for package in ("indexer", "symserver")
        for declarations in sorted(Path(package).rglob("*.pxd"))
    ]
    extensions.append(Extension(SHARED_MODULE, [], extra_compile_args=flags))
    setup(
        ext_modules=extensions,
        cmdclass={"build_ext": CompileModules},
        options={"build_ext": {"parallel": CORES}},
    )
