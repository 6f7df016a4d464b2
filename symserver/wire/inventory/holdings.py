"""The answer of `GET /buildid/ID`: what is held for a build, and from where."""

import msgspec

from symserver.wire.inventory.offers import PackageOffer


class Origin(msgspec.Struct, omit_defaults=True):
    """`package` and `version` are those of the package around the file."""

    path: str
    member: str | None = None
    image: str | None = None  # the container image that has the file, as NAME:TAG
    image_digest: str | None = None  # what the tag stood for when the file was last seen there
    package: str | None = None
    version: str | None = None
    from_repository: bool = False


class HeldFile(msgspec.Struct, omit_defaults=True):
    """`roles` lists those the file was chosen for: debuginfo, executable, dwarf, symbols. A program
    or library has a `content_id`, under which it is found too."""

    sha256: str
    size: int
    stored_size: int
    machine: str
    trust: str
    roles: list[str]
    origins: list[Origin]
    content_id: str | None = None


class Companion(msgspec.Struct):
    """A file that the build's DWARF refers to: kind `dwz` or `dwo`."""

    kind: str
    id: str
    held: bool


class Holdings(msgspec.Struct, omit_defaults=True):
    """`conflict` says that files with different code claim this build-id. With `uses_kallsyms`,
    the symbols are those of a copy of /proc/kallsyms. With `has_go_table`, the executable has Go's
    own table of functions and lines."""

    build_id: str
    revision: str
    has_dwarf: bool
    has_symbols: bool
    has_executable: bool
    conflict: bool
    sources: int
    files: list[HeldFile]
    companions: list[Companion]
    offered: list[PackageOffer] = []
    uses_kallsyms: bool = False
    has_go_table: bool = False
