"""Turns addresses into functions, lines and inline chains.

`connect` asks a server and `open_store` reads a store directly; both give a `Symbolizer`. The names
in `__all__` are the whole public interface. Submodules and the `indexer` package are internal.
"""

import importlib
from typing import TYPE_CHECKING

# Importing any submodule runs this file. So the names load on their first use, and a command can
# prepare its process before anything heavy is imported.
if TYPE_CHECKING:
    from symserver.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        public = importlib.import_module("symserver.public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(public, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *importlib.import_module("symserver.public").__all__})
