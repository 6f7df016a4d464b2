"""Inputs made from the packages: collections of real debug files, and many small builds."""

import hashlib
import io
import tarfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.binaries import build_id_of

_FILES_PER_DIRECTORY = 100
FILES_PER_BUILD = 10


def debug_files(bench: Bench, *packages: str) -> list[Path]:
    """Smallest first."""
    pattern = "usr/lib/debug/.build-id/*/*.debug"
    found = [path for name in packages for path in bench.packages.tree(name).glob(pattern)]
    return sorted(found, key=lambda path: (path.stat().st_size, path))


def linked_directory(directory: Path, files: list[Path]) -> Path:
    """Hard links, since neither indexer follows symbolic ones by default."""
    directory.mkdir(exist_ok=True)
    for path in files:
        if not (directory / path.name).exists():
            (directory / path.name).hardlink_to(path)
    return directory


class SmallBuilds:
    """Copies of libc's smallest debug file, each with a build-id of its own."""

    def __init__(self, bench: Bench) -> None:
        template = debug_files(bench, "libc6-dbg")[0]
        self._content = template.read_bytes()
        self._original_id = bytes.fromhex(build_id_of(template))
        self._seed = bench.seed

    def build_id(self, number: int) -> str:
        digest = hashlib.sha256(f"{self._seed} {number}".encode()).digest()
        return digest[: len(self._original_id)].hex()

    def content(self, number: int) -> bytes:
        return self._content.replace(self._original_id, bytes.fromhex(self.build_id(number)))

    def write_tree(self, root: Path, file_count: int) -> Path:
        """As in a build tree, most files are not ELF."""
        for number in range(file_count):
            directory = root / str(number // _FILES_PER_DIRECTORY)
            directory.mkdir(exist_ok=True)
            if number % FILES_PER_BUILD:
                (directory / f"{number}.c").write_text(f"int value_{number};\n")
            else:
                (directory / f"{number}.debug").write_bytes(self.content(number))
        return root

    def write_archive(self, path: Path, numbers: range) -> None:
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for number in numbers:
                member = tarfile.TarInfo(f"{number}.debug")
                member.size = len(self._content)
                archive.addfile(member, io.BytesIO(self.content(number)))
