"""Makes a `Release` of what each package format says about itself.

Each function returns None if the name or the version is missing. Such a package is still read.
"""

import re

from indexer.base.release import Release, ReleaseFormat
from indexer.base.text import to_text

# How much of a control file is read. Debian's debug packages list every build-id in theirs.
LARGEST_METADATA = 1 << 20
_LONGEST_FIELD = 200


def deb_release(control: bytes) -> Release | None:
    """See deb-control(5). `Source: glibc (2.36-9)` leaves out what equals the package's own."""
    pairs = re.findall(rb"(?m)^(\w+):(.*)", control)
    fields = {key.lower(): value.strip() for key, value in pairs}
    name, version = fields.get(b"package", b""), fields.get(b"version", b"")
    source_name, _, source_version = fields.get(b"source", b"").partition(b"(")
    return _release(
        *(ReleaseFormat.DEB, name, version, fields.get(b"architecture", b"")),
        *(source_name.strip(), source_version.strip(b" )")),
    )


def rpm_release(name: bytes, version: bytes, arch: bytes, source_rpm: bytes) -> Release | None:
    """`source_rpm` is a file name such as glibc-2.38-7.fc39.src.rpm. A source rpm has none."""
    match = re.fullmatch(rb"(.+)-([^-]+-[^-]+)\.(?:no)?src\.rpm", source_rpm)
    source = match.groups() if match else (b"", b"")
    return _release(ReleaseFormat.RPM, name, version, arch if source_rpm else b"src", *source)


def pacman_release(pkginfo: bytes) -> Release | None:
    """See PKGINFO(5). All the packages of one `pkgbase` have the same version."""
    fields = dict(re.findall(rb"(?m)^(\w+) = (.*)", pkginfo))
    values = (fields.get(key, b"") for key in (b"pkgname", b"pkgver", b"arch", b"pkgbase"))
    return _release(ReleaseFormat.PACMAN, *values, b"")


def _release(release_format: ReleaseFormat, *fields: bytes) -> Release | None:
    name, version, arch, source_name, source_version = (to_text(f[:_LONGEST_FIELD]) for f in fields)
    if not name or not version:
        return None
    source = source_name or name, source_version or version
    return Release(release_format, name, version, arch, *source)
