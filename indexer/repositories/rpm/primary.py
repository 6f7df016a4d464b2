"""Reads primary.xml, the list of packages, with one package in memory at a time."""

import re
from collections.abc import Iterable, Iterator

from indexer.base.errors import MalformedError
from indexer.packages.metadata import rpm_release
from indexer.packages.stream import Chunk
from indexer.repositories.index_files import at_most
from indexer.repositories.model import OfferedPackage, PackageKind, RepositoryFile
from indexer.repositories.rpm.repomd import is_strong, read_checksum, read_location, read_number
from indexer.repositories.rpm.xml_input import feed, local_name, new_parser

_LARGEST_ENTRY = 16 << 20
_ENTRY = "http://linux.duke.edu/metadata/rpm entry"
_WITH_TEXT = frozenset(("name", "arch", "checksum", "sourcerpm", "file"))
_BUILD_ID = re.compile("(?:[0-9a-f]{2})+")
# rpm adds a number to the link of a second file with the same build-id.
_BUILD_ID_LINK = re.compile(
    r"/usr/lib/(debug/)?\.build-id/([0-9a-f]{2})/((?:[0-9a-f]{2})+)(?:\.\d+)?(?(1)\.debug)"
)


def read_primary(
    chunks: Iterable[Chunk], largest: int, is_signed: bool
) -> Iterator[OfferedPackage]:
    """`is_signed` says whether a signature vouches for these bytes."""
    reader = _PrimaryReader(is_signed)
    entry_size = 0
    for chunk in at_most(largest, chunks):
        entry_size += len(chunk)
        feed(reader.parser, chunk)
        if reader.finished:
            entry_size = 0
            yield from reader.finished
            reader.finished.clear()
        elif entry_size > _LARGEST_ENTRY:
            raise MalformedError(f"the entry of one package has over {_LARGEST_ENTRY} bytes")
    feed(reader.parser, b"", is_last=True)
    reader.finish_package()
    yield from reader.finished


class _Listing:
    """What has been read of one <package>."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self.attributes: dict[str, dict[str, str]] = {}
        self.build_ids: dict[str, None] = {}
        self.executable_ids: dict[str, None] = {}

    def to_package(self, is_signed: bool) -> OfferedPackage:
        name, arch, digest, source_rpm = (
            self.texts.get(tag, "") for tag in ("name", "arch", "checksum", "sourcerpm")
        )
        numbers, checksum, size, location = (
            self.attributes.get(tag, {}) for tag in ("version", "checksum", "size", "location")
        )
        epoch, version = read_number(numbers.get("epoch")), numbers.get("ver", "")
        version = version and f"{f'{epoch}:' if epoch else ''}{version}-{numbers.get('rel', '')}"
        release = rpm_release(name.encode(), version.encode(), arch.encode(), source_rpm.encode())
        if release is None:
            raise MalformedError("a package has no name or no version")
        try:
            file = RepositoryFile(
                read_location(location),
                read_number(size.get("package")),
                read_checksum(checksum.get("type", ""), digest),
            )
            if not file.size:
                raise MalformedError("it has no size")
        except MalformedError as error:
            raise MalformedError(f"{release.name} {release.version}: {error}") from None
        described = release.name.removesuffix("-debuginfo")
        return OfferedPackage(
            PackageKind.SOURCE if arch in ("src", "nosrc") else PackageKind.BINARY,
            release,
            (file,),
            tuple(self.build_ids),
            tuple(self.executable_ids),
            (described,) if described != release.name else (),
            has_signed_checksum=is_signed and is_strong(file.checksum),
        )


class _PrimaryReader:
    """A call into Python costs more than the parsing does. So text and end tags have handlers only
    inside the few elements whose text is needed, and a package ends where the next one starts."""

    def __init__(self, is_signed: bool) -> None:
        self.finished: list[OfferedPackage] = []
        self.parser = new_parser()
        self.parser.StartElementHandler = self._start_root
        self._is_signed = is_signed
        self._listing: _Listing | None = None
        self._tag = ""  # of the last element that was not an <rpm:entry>
        self._text: list[str] = []

    def finish_package(self) -> None:
        if self._listing is not None:
            self.finished.append(self._listing.to_package(self._is_signed))

    def _start_root(self, name: str, _: dict[str, str]) -> None:
        if local_name(name) != "metadata":
            raise MalformedError("its root element is not <metadata>")
        self.parser.StartElementHandler = self._start

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        listing = self._listing
        if name == _ENTRY:
            if self._tag == "provides" and attributes.get("name") == "debuginfo(build-id)":
                build_id = attributes.get("ver", "").lower()
                if listing and _BUILD_ID.fullmatch(build_id):
                    listing.build_ids[build_id] = None
            return
        tag = self._tag = name.rpartition(" ")[2]
        if tag == "package":
            self.finish_package()
            self._listing = _Listing()
        elif listing:
            listing.attributes[tag] = attributes
            if tag in _WITH_TEXT:
                self.parser.CharacterDataHandler = self._text.append
                self.parser.EndElementHandler = self._end_text

    def _end_text(self, _: str) -> None:
        self.parser.CharacterDataHandler = self.parser.EndElementHandler = None
        listing, text = self._listing, "".join(self._text).strip()
        self._text.clear()
        assert listing is not None
        if self._tag != "file":
            listing.texts[self._tag] = text
        elif link := _BUILD_ID_LINK.fullmatch(text):
            (listing.build_ids if link[1] else listing.executable_ids)[link[2] + link[3]] = None
