"""The names that `import symserver` gives."""

import os

from indexer.base.errors import Error
from indexer.dwarf.variables.records import Location, Piece, Variable
from symserver.wire.errors import RequestError, ServerError
from symserver.wire.exports import Slice
from symserver.wire.request import Address, Anchor, Mapping, Module
from symserver.wire.response import Frame, ModuleResult, Result, Source, Stats, Symbol
from symserver.wire.symbolizer import Symbolizer

__all__ = [
    "Address",
    "Anchor",
    "Error",
    "Frame",
    "Location",
    "Mapping",
    "Module",
    "ModuleResult",
    "Piece",
    "RequestError",
    "Result",
    "ServerError",
    "Slice",
    "Source",
    "Stats",
    "Symbol",
    "Symbolizer",
    "Variable",
    "connect",
    "fetch_slice",
    "open_store",
]


# These functions import late, so that a script that only asks a server does not load the engine.
def connect(url: str, *, timeout: float = 600, token: str | None = None) -> Symbolizer:
    """A Symbolizer that asks the symserver at `url`, and waits `timeout` seconds for an answer.

    From a plain debuginfod server it fetches the files into the user's cache, and resolves here.
    """
    from symserver.client.http import bearer
    from symserver.client.remote import RemoteSymbolizer

    return RemoteSymbolizer(url, timeout, bearer(token))


def fetch_slice(
    url: str, module: Module, *, timeout: float = 600, token: str | None = None
) -> Slice:
    """A small ELF file with the DWARF for the module's addresses, from the server at `url`.

    Raises RequestError with the code "missing" if the server does not have the build.
    """
    from symserver.client.http import bearer
    from symserver.client.remote import RemoteSymbolizer

    with RemoteSymbolizer(url, timeout, bearer(token)) as remote:
        return remote.slice(module)


def open_store(directory: str | os.PathLike[str]) -> Symbolizer:
    """A Symbolizer on a store that `symserver index` made. It needs no server."""
    from symserver.settings import Settings
    from symserver.symbolize.local import LocalSymbolizer

    return LocalSymbolizer(Settings(os.fspath(directory)))
