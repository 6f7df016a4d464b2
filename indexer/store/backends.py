"""Where a store keeps its catalog and its blobs, if not in its data directory."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Backends:
    """Each field is the setting of its name."""

    catalog: str | None = None
    blobs: str | None = None
    lease_time: float = 30

    @property
    def are_embedded(self) -> bool:
        return self.catalog is None and self.blobs is None

    def __repr__(self) -> str:
        return f"Backends({self.catalog and without_secrets(self.catalog)}, {self.blobs})"


def without_secrets(url: str) -> str:
    """A password may stand before the host, or in the query."""
    scheme, _, rest = url.partition("://")
    before, _, place = rest.rpartition("@")
    return f"{scheme}://{'...' if '?' in before else place.partition('?')[0]}"
