"""The binaries that are looked up, and random addresses in their code."""

import dataclasses
import random
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from benchmarks.errors import BenchmarkError
from benchmarks.packages import KERNEL, Packages

# The package of the code, the file in it, and the package of its debug file.
_SOURCES = {
    "libc": ("libc6", "**/libc.so.6", "libc6-dbg"),
    "python3.11": ("python3.11-minimal", "usr/bin/python3.11", "python3.11-dbg"),
    "libceph-common": ("librados2", "**/libceph-common.so.2", "librados2-dbg"),
    "vmlinux": (KERNEL, "usr/lib/debug/boot/vmlinux-*", KERNEL),
    "ld.gold": ("binutils-x86-64-linux-gnu", "usr/bin/*-ld.gold", "binutils-x86-64-linux-gnu-dbg"),
}
NAMES = tuple(_SOURCES)


@dataclasses.dataclass(frozen=True)
class Binary:
    name: str
    build_id: str
    executable: Path
    debug_file: Path
    supplements: tuple[Path, ...]  # dwz files
    code: tuple[range, ...]

    @property
    def files(self) -> list[Path]:
        return sorted({self.executable, self.debug_file, *self.supplements})

    def addresses(self, count: int, chance: random.Random) -> list[int]:
        """Every byte of every executable section is equally likely, padding included."""
        sections = chance.choices(self.code, [len(section) for section in self.code], k=count)
        return [chance.choice(section) for section in sections]


def build_id_of(path: Path) -> str:
    with path.open("rb") as stream:
        for section in ELFFile(stream).iter_sections("SHT_NOTE"):
            for note in section.iter_notes():
                if note["n_name"] == "GNU" and note["n_type"] == "NT_GNU_BUILD_ID":
                    return str(note["n_desc"])
    raise BenchmarkError(f"{path} has no build-id")


def code_of(path: Path) -> tuple[range, ...]:
    with path.open("rb") as stream:
        return tuple(
            range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in ELFFile(stream).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and section["sh_size"]
        )


def inflated_size(path: Path) -> int:
    """The size that the file would have with none of its sections compressed."""
    with path.open("rb") as stream:
        sections = [section for section in ELFFile(stream).iter_sections() if section.compressed]
        return path.stat().st_size + sum(each.data_size - each["sh_size"] for each in sections)


def build_id_path(build_id: str) -> str:
    return f".build-id/{build_id[:2]}/{build_id[2:]}.debug"


def find_binary(packages: Packages, name: str) -> Binary:
    package, pattern, debug_package = _SOURCES[name]
    executable = debug_file = packages.member(package, pattern)
    build_id = build_id_of(executable)
    if debug_package != package:
        debug_file = packages.member(debug_package, f"usr/lib/debug/{build_id_path(build_id)}")
    with debug_file.open("rb") as stream:
        has_dwz = ELFFile(stream).get_section_by_name(".gnu_debugaltlink") is not None
    dwz_files = packages.tree(debug_package).glob("usr/lib/debug/.dwz/**/*.debug")
    supplements = tuple(dwz_files) if has_dwz else ()
    return Binary(name, build_id, executable, debug_file, supplements, code_of(executable))
