"""Recognises archives by their first bytes. A name only says what a file should have been."""

import re
from enum import Enum, auto

from indexer.elf.file import MAGIC as ELF_MAGIC
from indexer.packages import deb, rpm, tar, zip

# The compressions are spelled out so that 'x.tar.gz.sig' and 'x.tar.sha256' promise nothing.
# Those that we cannot read are listed too, so that such a package is reported.
_TAR_NAME = re.compile(r"\.(tar(\.(gz|xz|zst|bz2|lzma|lz|lz4|lzo|lrz|Z))?|tgz|txz|tzst|tbz2?)\Z")
_PACKAGE_NAME = re.compile(r"\.([du]?deb|ipk|rpm|zip)\Z")
_MODULE_NAME = re.compile(r"\.ko\.(gz|xz|zst)\Z")


class Archive(Enum):
    """A format that holds named files."""

    DEB = auto()
    RPM = auto()
    TAR = auto()
    ZIP = auto()


def find_archive(head: bytes, name: str) -> Archive | None:
    """The format of the archive that starts with `head`, if it is one."""
    if head.startswith(ELF_MAGIC):
        return None
    if head.startswith(deb.MAGIC):
        return Archive.DEB
    if head.startswith(rpm.MAGIC):
        return Archive.RPM
    if head.startswith(zip.MAGICS):
        return Archive.ZIP
    # An empty tar archive is all zeros, so only its name gives it away.
    if tar.is_tar(head) or (head == tar.END_BLOCK and _TAR_NAME.search(name)):
        return Archive.TAR
    return None


def is_archive_name(name: str) -> bool:
    """Whether `name` has the suffix of a package or an archive."""
    return bool(_PACKAGE_NAME.search(name) or _TAR_NAME.search(name))


def is_module_name(name: str) -> bool:
    """Whether `name` has the suffix of a compressed kernel module."""
    return bool(_MODULE_NAME.search(name))
