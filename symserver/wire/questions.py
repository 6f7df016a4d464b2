"""What the commands for traces ask of a store besides addresses. Each is a GET route too."""

from typing import Literal, NamedTuple
from urllib.parse import quote

import msgspec


class Question(NamedTuple):
    """`holdings` and `cfi` are about a build-id, and `named` about a file's path or name."""

    kind: Literal["holdings", "cfi", "named"]
    subject: str

    @property
    def route(self) -> str:
        subject = quote(self.subject, safe="", errors="surrogateescape")
        if self.kind == "named":
            return f"/builds?file={subject}"
        return f"/buildid/{subject}" + ("/cfi" if self.kind == "cfi" else "")


class NamedBuild(msgspec.Struct, frozen=True, omit_defaults=True):
    """`exact` says that the whole path matches, and not only the file's name."""

    build_id: str
    file: str
    exact: bool
    archive: str | None = None


class NamedBuilds(msgspec.Struct, frozen=True):
    builds: list[NamedBuild]
