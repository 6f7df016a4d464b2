"""The upstreams that elfutils' debuginfod would take from its environment."""

import os
import re

from symserver.cli.asking import headers_from_file
from symserver.cli.console import UsageError, warn
from symserver.settings import Settings, parse_upstreams


def with_environment(settings: Settings) -> Settings:
    federation, urls = settings.federation, []
    for word in os.environ.get("DEBUGINFOD_URLS", "").split():
        if word == "ima:enforcing":  # serving unchecked files instead would be a silent downgrade
            raise UsageError("DEBUGINFOD_URLS: symserver cannot check IMA signatures")
        if word.startswith("file:"):
            warn(f"DEBUGINFOD_URLS: {word} is left out; give that directory as a PATH, with -F")
        elif not word.startswith("ima:"):
            urls.append(word if "://" in word else f"http://{word}")  # curl assumes HTTP too
    if not urls:
        return settings
    headers = {name: value for name, value in headers_from_file().items() if value}
    try:
        upstreams = parse_upstreams([{"url": url, "headers": headers} for url in urls])
    except ValueError as error:
        raise UsageError(f"DEBUGINFOD_URLS and its headers must be {error}") from None
    configured = {upstream.url for upstream in federation.upstreams}
    added = dict.fromkeys(each for each in upstreams if each.url not in configured)
    return settings.changed(
        upstreams=(*federation.upstreams, *added),
        upstream_timeout=_positive("DEBUGINFOD_TIMEOUT") or federation.upstream_timeout,
        max_upstream_size=_positive("DEBUGINFOD_MAXSIZE") or federation.max_upstream_size,
    )


def _positive(variable: str) -> int:
    """The variable's number, or 0 if it holds none. To elfutils, both mean no limit."""
    text = os.environ.get(variable, "").strip()
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0
