"""Packages, archives and compressed files.

The first three bytes each choose a sound layer to put around the rest, or none. That takes damage
past the checksums of the layers, to the parser inside.
"""

import bz2
import gzip
import io
import lzma
import re
import tempfile
import zipfile
from pathlib import Path

import zstandard

from indexer.base.limits import Limits
from indexer.packages import unpack
from tests.packages import handmade
from tests.support import archives

_LIMITS = Limits(max_file_size=1 << 20, max_worker_memory=128 << 20)
_FILES = {
    "/a": b"\x7fELF" + b"content" * 9,
    "/b": archives.HardLink("/a"),
    "/c": archives.Symlink("a"),
}


def _with_tar_checksums(data):
    fixed = bytearray(data)
    for match in re.finditer(b"ustar", data):
        if (at := match.start() - 257) >= 0:
            fixed[at + 148 : at + 156] = b" " * 8
            fixed[at + 148 : at + 156] = b"%06o\0 " % sum(fixed[at : at + 512])
    return bytes(fixed)


_LAYERS = [
    bytes,
    _with_tar_checksums,
    lambda data: gzip.compress(data, 1, mtime=0),
    lambda data: lzma.compress(data, preset=0),
    lambda data: bz2.compress(data, 1),
    zstandard.compress,
    lambda data: handmade.tar_of(handmade.tar_member("inner", data)),
    lambda data: handmade.zip_of((b"inner", data), method=zipfile.ZIP_DEFLATED),
    handmade.deb_of,
    handmade.rpm_of,
]


def _tars(directory):
    with open(directory / "holes", "wb") as file:
        file.seek(8192)
        file.write(b"island")
    (directory / ("long" * 30)).write_bytes(b"text")
    formats = [["-Hgnu"], *(["-Hpax", f"--sparse-version={v}"] for v in ("0.0", "0.1", "1.0"))]
    for options in formats:
        yield archives.run("tar", "-b1", "-cSf-", *options, "holes", "long" * 30, cwd=directory)


def seeds(directory):
    path = directory / "seed"
    for tar in _tars(directory):
        yield b"\1\0\0" + tar
    yield b"\1\3\x08" + tar
    rpm = archives.make_rpm(path, _FILES, "none").read_bytes()
    payload = rpm.index(b"07070100")
    yield b"\5\x09\6" + rpm[payload:]
    # No signatures, and no digest of the payload, which is stripped here.
    header = rpm[rpm.rindex(b"\x8e\xad\xe8\x01") : payload].replace(b"\0\0\x13\xe4", b"\0\0\0\0")
    members = b"07070X00000000\0\0" + b"07070X00000001\0\0" + _FILES["/a"] + b"\0"
    plain = [
        rpm,
        handmade.rpm_of(b"")[:-16] + header + handmade.cpio_of(members),
        archives.make_deb(path, _FILES, "gz").read_bytes(),
        archives.make_ipk(path, _FILES).read_bytes(),
        *(archives.make_zip(path, _FILES, o).read_bytes() for o in ("-0", "-fz", "-Zbzip2")),
        handmade.zip_of((b"a", _FILES["/a"]), method=zipfile.ZIP_LZMA),
        *(archives.compress(_FILES["/a"], kind) * 2 for kind in archives.COMPRESSORS),
        *(archives.compress(_FILES["/a"], "xz", t, "--block-size=40") for t in ("-T1", "-T2")),
    ]
    yield from (bytes(3) + data for data in plain)
    yield b"\7\6\2" + plain[2]


class _Visitor:
    def visit(self, member):
        assert b"".join(member.chunks)[:512] == member.head
        for name in member.path:
            assert name.startswith("/") and "\0" not in name and ".." not in name.split("/")

    def discard(self, path, error):
        assert path and str(error)


def run(data):
    choices, data = data[:3], data[3:]
    for choice in choices:
        data = _LAYERS[choice % len(_LAYERS)](data)
    # The second has xz decoded block by block.
    for threads in (1, 2) if b"7zXZ" in data else (1,):
        scratch = Path(tempfile.gettempdir())
        unpack(io.BytesIO(data), "x", _Visitor(), limits=_LIMITS, scratch=scratch, threads=threads)
