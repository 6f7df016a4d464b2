"""Reads the Packages and Sources lists, which have one stanza for each package."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from indexer.base.errors import MalformedError
from indexer.base.limits import Limits
from indexer.base.release import Release, ReleaseFormat
from indexer.repositories.apt.source import SOURCE
from indexer.repositories.apt.stanzas import field_pattern, parse_fields, split_stanzas
from indexer.repositories.index_files import at_most, decompressed
from indexer.repositories.model import OfferedPackage, PackageKind, RepositoryFile

# A small download matters most, and bzip2 is the slowest to decode.
SUFFIXES = (".xz", ".zst", ".gz", ".bz2", ".lzma", ".lz4", "")

# Passing over the other fields halves the time that a list takes.
_USED_FIELDS = field_pattern(
    "Package|Version|Architecture|Source|Depends|Build-Ids|Filename|Directory|Size"
    "|SHA256|SHA512|Checksums-Sha256|Checksums-Sha512"
)
# MD5 and SHA-1 are left out, because two files with the same such checksum can be made.
_DIGESTS = {"sha256": re.compile("[0-9a-f]{64}"), "sha512": re.compile("[0-9a-f]{128}")}
_SIZE = re.compile("[0-9]{1,18}")
_BUILD_ID = re.compile("[0-9a-f]+")
_DEBUG_NAME = re.compile(r"(.+)-(dbgsym|dbg|debug)")
_EXACT_DEPENDENCY = re.compile(r"(?:^|[,|])\s*([^\s,|:(]+)(?::\w+)?\s*\(\s*=")


def read_list(
    path: Path, largest: int, has_sources: bool, limits: Limits
) -> Iterator[OfferedPackage]:
    """`largest` is the most that the file may hold once it is decompressed."""
    for stanza in split_stanzas(at_most(largest, decompressed(path, limits))):
        fields = parse_fields(stanza, _USED_FIELDS)
        if not fields.get("package") or not fields.get("version"):
            start = stanza.strip()[:60]
            raise MalformedError(f"a stanza lacks Package or Version: it starts with '{start}'")
        release = _release(fields, SOURCE if has_sources else fields.get("architecture", ""))
        try:
            if f"\n{stanza}".count("\nPackage:") > 1:
                raise MalformedError("two packages have no empty line between them")
            yield (_source_package if has_sources else _binary_package)(release, fields)
        except MalformedError as error:
            raise MalformedError(f"{release.name} {release.version}: {error}") from None


def read_checksums(fields: Mapping[str, str], prefix: str) -> list[RepositoryFile]:
    """The rows of a field such as `Checksums-Sha256`: a digest, a size and a name in each."""
    for algorithm in _DIGESTS:
        if text := fields.get(prefix + algorithm):
            rows = [line.split(None, 2) for line in text.split("\n") if line.strip()]
            if any(len(row) != 3 for row in rows):
                raise MalformedError(f"a row of {algorithm} lacks its checksum, size or name")
            return [_file(name.strip(), size, algorithm, digest) for digest, size, name in rows]
    return []


def _release(fields: Mapping[str, str], architecture: str) -> Release:
    """`Source: glibc (2.36-9)` leaves out whatever equals the package's own name or version."""
    name, version = fields["package"], fields["version"]
    source_name, _, source_version = fields.get("source", "").partition("(")
    source = source_name.strip() or name, source_version.strip(" )") or version
    return Release(ReleaseFormat.DEB, name, version, architecture, *source)


def _binary_package(release: Release, fields: Mapping[str, str]) -> OfferedPackage:
    algorithm = next(filter(fields.get, _DIGESTS), None)
    if algorithm is None:
        raise MalformedError("it has no SHA-256 or SHA-512 checksum")
    path = _path_below(fields.get("filename", ""))
    file = _file(path, fields.get("size", ""), algorithm, fields[algorithm])
    words = fields.get("build-ids", "").lower().replace(",", " ").split()
    build_ids = tuple(dict.fromkeys(filter(_BUILD_ID.fullmatch, words)))
    describes = _described(release.name, fields)
    return OfferedPackage(PackageKind.BINARY, release, (file,), build_ids, describes=describes)


def _described(name: str, fields: Mapping[str, str]) -> tuple[str, ...]:
    match = _DEBUG_NAME.fullmatch(name)
    if match and match[2] == "dbgsym":
        return (match[1],)
    if not match and "build-ids" not in fields:
        return ()
    # A -dbg package is written by hand, and may cover several packages. The kernel's depends on
    # none, which leaves its name as the only clue.
    exact = _EXACT_DEPENDENCY.findall(fields.get("depends", ""))
    return tuple(dict.fromkeys(exact)) or ((match[1],) if match else ())


def _source_package(release: Release, fields: Mapping[str, str]) -> OfferedPackage:
    directory = fields.get("directory") or "."
    files = [
        msgspec.structs.replace(file, path=_path_below(f"{directory}/{file.path}"))
        for file in read_checksums(fields, "checksums-")
    ]
    files.sort(key=lambda file: not file.path.endswith(".dsc"))
    if not files or not files[0].path.endswith(".dsc"):
        raise MalformedError("it lists no .dsc file with a SHA-256 or SHA-512 checksum")
    return OfferedPackage(PackageKind.SOURCE, release, tuple(files))


def _file(path: str, size: str, algorithm: str, digest: str) -> RepositoryFile:
    digest = digest.lower()
    if not _SIZE.fullmatch(size) or not _DIGESTS[algorithm].fullmatch(digest):
        raise MalformedError(f"{path[:200]} has no valid size and {algorithm} checksum")
    return RepositoryFile(path, int(size), f"{algorithm}:{digest}")


def _path_below(path: str) -> str:
    """Drops the `./` that flat repositories write, and refuses what could leave the repository."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or "://" in path or "\\" in path or not path.isprintable():
        raise MalformedError(f"its file name, '{path[:200]}', is not a path inside the repository")
    return "/".join(parts)
