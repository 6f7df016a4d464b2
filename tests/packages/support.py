"""A recording visitor, and sample contents."""

import io
import random
import tempfile
from pathlib import Path

from indexer.base.limits import Limits
from indexer.packages import unpack


def elf(size, seed=0):
    """Bytes that start like an ELF file, and compress to about half."""
    return (b"\x7fELF" + random.Random(seed).randbytes(size // 2).hex().encode())[:size]


FILES = {
    "/usr/bin/program": elf(200_001, seed=1),
    "/usr/lib/libsmall.so": elf(513, seed=2),
    "/usr/share/empty": b"",
    "/usr/share/résumé of it.txt": b"odd",
}
SMALL_FILES = {"/bin/a": elf(1501, seed=3), "/bin/b": elf(700, seed=4)}


def leaves(files, *outer):
    """What a visitor should see of `files`, packed in the containers named `outer`."""
    return {(*outer, name): content for name, content in files.items()}


def flip(data, offset):
    damaged = bytearray(data)
    damaged[offset] ^= 0x10
    return bytes(damaged)


class Recorder:
    def __init__(self):
        self.contents = {}
        self.mtimes = {}
        self.discarded = {}

    def visit(self, member):
        chunks = list(member.chunks)  # Joined late: each must outlive the next.
        content = b"".join(chunks)
        assert all(len(chunk) <= 4 << 20 for chunk in chunks)
        assert member.head == content[:512]
        self.contents[member.path] = content
        self.mtimes[member.path] = member.mtime

    def discard(self, path, error):
        self.discarded[path] = error
        self.contents = {p: c for p, c in self.contents.items() if p[: len(path)] != path}


class HeadRecorder(Recorder):
    def visit(self, member):
        self.contents[member.path] = member.head


def read(source, name="file", visitor=None, threads=2, on_progress=None, **limits):
    """Unpack a path, bytes or an open file. Returns the visitor."""
    if isinstance(source, Path):
        source, name = source.read_bytes(), source.name
    visitor = visitor or Recorder()
    with tempfile.TemporaryDirectory() as scratch:
        unpack(
            io.BytesIO(source) if isinstance(source, bytes) else source,
            name,
            visitor,
            limits=Limits(**limits),
            scratch=Path(scratch),
            threads=threads,
            on_progress=on_progress,
        )
        assert not list(Path(scratch).iterdir())
    return visitor


def contents(source, name="file", **options):
    """The leaves of a sound file."""
    recorder = read(source, name, **options)
    assert not recorder.discarded
    return recorder.contents
