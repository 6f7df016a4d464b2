"""What a command does to its own process, and a library must not, to start and end sooner."""

import atexit
import contextlib
import gc
import importlib
from collections.abc import Iterator

_is_own_process = False


def claim_process() -> None:
    """Says that this process runs nothing but the command."""
    global _is_own_process
    _is_own_process = True
    # Python's last collection would free every module, object by object, just before the exit.
    atexit.register(gc.freeze)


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
        gc.set_threshold(500_000)


def fork_workers_from_here(with_repositories: bool = False) -> None:
    """Call this after the imports that workers need, and before the first event loop."""
    if _is_own_process:
        from indexer.base.fork_server import FORK_SERVER

        if with_repositories:  # a worker would otherwise import HTTP and OpenPGP for each download
            importlib.import_module("indexer.repositories.declarations")
        FORK_SERVER.start()
