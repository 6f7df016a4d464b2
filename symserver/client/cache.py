"""Where the files from plain debuginfod servers are kept, and which servers those are."""

import contextlib
import os
from urllib.parse import quote


def cache_directory() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, "symserver")


class PlainMarker:
    """A file that says that a server was last seen as a plain debuginfod.

    It only lets fetched files answer while the server is down, so a failure to write is ignored.
    """

    def __init__(self, url: str) -> None:
        self._path = os.path.join(cache_directory(), "servers", quote(url, safe="")[:255])

    def exists(self) -> bool:
        return os.path.exists(self._path)

    def write(self) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            open(self._path, "ab").close()

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)
