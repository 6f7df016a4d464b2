"""Where the files from plain debuginfod servers are kept."""

import os
from urllib.parse import quote


def cache_directory() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, "symserver")


def marker_of(url: str) -> str:
    """Returns the path of a file that exists once this server is known as a plain debuginfod."""
    return os.path.join(cache_directory(), "servers", quote(url, safe="")[:255])
