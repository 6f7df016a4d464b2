"""What `symserver index` does with repositories. A plain scan does not import this."""

from collections.abc import Iterator

import msgspec

from symserver.artifacts.repositories.offered_overview import (
    describe_repository,
    summarize_repository,
)
from symserver.settings import Settings
from symserver.summaries import count
from symserver.symbolize.service import open_service
from symserver.wire.inventory.status import RepositoryStatus


class RefreshSummary(msgspec.Struct):
    repositories: list[RepositoryStatus]
    packages_prefetched: int
    prefetch_errors: list[str]

    def errors(self) -> Iterator[str]:
        yield from (f"repository {each.error}" for each in self.repositories if each.error)
        yield from self.prefetch_errors

    def lines(self) -> Iterator[str]:
        yield from map(summarize_repository, self.repositories)
        if self.packages_prefetched:
            yield f"Prefetched {count(self.packages_prefetched, 'package')}"


async def refresh_repositories(settings: Settings) -> RefreshSummary:
    async with open_service(settings, create=True) as service:
        await service.offered.refresh()
        statuses = list(map(describe_repository, await service.offered.records()))
        prefetched = await service.prefetcher.run()
        return RefreshSummary(statuses, prefetched.packages, list(map(str, prefetched.failures)))
