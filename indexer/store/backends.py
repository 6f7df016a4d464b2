"""Where a store keeps its catalog and its blobs, if not in its data directory."""

import re

from indexer.base.settings import (
    SettingGroup,
    bucket_url,
    duration,
    positive,
    postgres_url,
    setting,
)


class Backends(SettingGroup, frozen=True):
    catalog: str | None = setting(
        postgres_url, None, "A shared catalog: postgresql://USER@HOST/DATABASE.", is_secret=True
    )
    blobs: str | None = setting(
        bucket_url, None, "A bucket for the files: s3://BUCKET/PREFIX.", is_secret=True
    )
    lease_time: float = setting(
        positive(duration), "30s", "How long an indexer may go without renewing its lease."
    )

    @property
    def are_embedded(self) -> bool:
        return self.catalog is None and self.blobs is None


def without_secrets(url: str) -> str:
    """The URL without its user and its query, since either may hold a password."""
    scheme, _, rest = url.partition("://")
    before, _, place = rest.rpartition("@")
    place = "..." if "?" in before else place.partition("?")[0]
    # If the host was left out, the password stands where a port would.
    is_plain = re.fullmatch(r"(?:\[[^]]*\]|:[0-9]*(?=[,/]|$)|[^:/[])*(?:/[^:]*)?", place)
    return f"{scheme}://{place if is_plain else '...'}"
