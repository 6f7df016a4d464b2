"""The query and the answer of `GET /search`."""

import msgspec

from symserver.wire.inventory.offers import PackageOffer

LONGEST_QUERY = 1024
# Only this many words of a query are looked up in the indexes. The rest just narrow the result.
MOST_LEADING_WORDS = 4


def words_of(query: str) -> list[str]:
    """An equals sign separates words too, since apt names a release as `libc6=2.36-9`."""
    return list(dict.fromkeys(query.replace("=", " ").split()))


class FoundBuild(msgspec.Struct, kw_only=True, omit_defaults=True):
    """`file` is one place where it was found: a path, or a member of `archive`. `package` and
    `version` are those of the package around that file."""

    build_id: str
    file: str
    archive: str | None = None
    package: str | None = None
    version: str | None = None
    image: str | None = None  # a container image that has it, as NAME:TAG
    mtime: int
    has_dwarf: bool
    has_executable: bool
    has_kallsyms: bool = False


class Found(msgspec.Struct, omit_defaults=True):
    """`builds` are stored. `complete` is false if there may be more, which a narrower search would
    show, and `more_offered` says the same of `offered`. With a `repository_error`, some offers may
    be unknown."""

    builds: list[FoundBuild]
    complete: bool
    offered: list[PackageOffer] = []
    more_offered: bool = False
    repository_error: str | None = None

    def ids_starting(self, start: str) -> list[str]:
        """Leaves out what was found by its name."""
        stored = (build.build_id for build in self.builds)
        offered = (each for offer in self.offered for each in offer.build_ids)
        return sorted({each for each in (*stored, *offered) if each.startswith(start)})
