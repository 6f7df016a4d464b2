"""Recognises containers that symserver cannot open, so that it can say how to open them."""

import re
from typing import NamedTuple

# An ISO image has its magic number after 32 KiB, which is the latest of all.
TELLING_SIZE = 0x8006


class Unopened(NamedTuple):
    kind: str
    command: str  # that unpacks it

    def __str__(self) -> str:
        return (
            f"it seems to be {self.kind}, which symserver cannot open:"
            f" unpack it with `{self.command}`, and give symserver the result"
        )


_ISO = Unopened("an ISO image", "bsdtar -xf FILE")
_MAGICS = {
    rb"\x7fELF....AI[\x01\x02]": Unopened("an AppImage", "FILE --appimage-extract"),
    rb"\x0d\0{7}nix-archive-1": Unopened("a Nix archive", "nix-store --restore DIRECTORY"),
    rb"hsqs.{24}[\x01-\x04]\0|sqsh.{24}\0[\x01-\x04]": Unopened(
        "a squashfs image, such as a snap", "unsquashfs FILE"
    ),
    rb"7z\xbc\xaf\x27\x1c": Unopened("a 7z archive", "7z x FILE"),
    rb"Rar!\x1a\x07": Unopened("a RAR archive", "bsdtar -xf FILE"),
    rb"MSCF\0{4}": Unopened("a cabinet archive", "cabextract FILE"),
    rb"!<arch>\n": Unopened("an ar archive, such as a static library", "ar x FILE"),
    rb"07070[127][0-9A-Fa-f]{70}": Unopened("a cpio archive", "cpio -id < FILE"),
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": Unopened("compressed with lz4", "lz4 -d FILE"),
    rb"LZIP\x01": Unopened("compressed with lzip", "lzip -d FILE"),
    rb"\x89LZO\0\r\n": Unopened("compressed with lzop", "lzop -d FILE"),
    rb"\x1f\x9d[\x89-\x90]": Unopened("compressed with compress", "gzip -d FILE"),
    rb".{510}\x55\xaaHdrS": Unopened("a compressed kernel image", "extract-vmlinux FILE"),
    rb".{32769}CD001": _ISO,
}
_ANY_MAGIC = re.compile(b"|".join(b"(%b)" % magic for magic in _MAGICS), re.DOTALL)
_KINDS = list(_MAGICS.values())


def find_unopened(head: bytes, name: str) -> Unopened | None:
    """`head` is the start of a file that `unpack` does not open. If it is shorter than
    TELLING_SIZE, an ISO image is known only by its name."""
    if match := _ANY_MAGIC.match(head):
        return _KINDS[(match.lastindex or 0) - 1]
    return _ISO if len(head) < TELLING_SIZE and name.endswith(".iso") else None
