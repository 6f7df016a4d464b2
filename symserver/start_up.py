"""What a command does to its own process, and a library must not, to start and end sooner."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator

_is_own_process = False


def claim_process() -> None:
    """Says that this process runs nothing but the command."""
    global _is_own_process
    _is_own_process = True
    with importing():
        _import_msgspec()


def _import_msgspec() -> None:
    """msgspec loads typing_extensions if that is installed, and with it Python's whole `inspect`.
    From Python 3.11 on, it finds all that it wants from there in `typing`."""
    if "typing_extensions" in sys.modules:
        return
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]  # so importing it fails
    try:
        importlib.import_module("msgspec")
    finally:
        del sys.modules["typing_extensions"]


def end_quickly(status: int) -> int:
    """Returns `status`, with which the caller must now exit. Python would then free every module,
    object by object. This ends the process once its threads and exit handlers are done."""

    def end() -> None:
        # Registered last, this runs first, and so it runs the other handlers itself.
        atexit.unregister(end)
        atexit._run_exitfuncs()
        with contextlib.suppress(OSError, ValueError):  # Python will meet and report the same
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    atexit.register(end)
    return status


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Imports make many objects and hardly any garbage, so the collector is kept away from them."""
    if not _is_own_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def collect_seldom() -> None:
    """For work that makes millions of objects with no cycles, which the collector scans in vain."""
    if _is_own_process:
        gc.set_threshold(2_000_000)


def fork_workers_from_here(with_repositories: bool = False) -> None:
    """Call this after the imports that workers need, and before the first event loop."""
    if _is_own_process:
        from indexer.base.workers.fork_server import FORK_SERVER

        if with_repositories:  # a worker would otherwise import HTTP and OpenPGP for each download
            importlib.import_module("indexer.repositories.declarations")
        FORK_SERVER.start()
