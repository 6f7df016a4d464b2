"""What every suite is given: the options, the inputs, and room to work."""

import dataclasses
import random
import tempfile
from pathlib import Path

from benchmarks.binaries import Binary, find_binary
from benchmarks.packages import KERNEL, USER_SPACE, Packages
from benchmarks.product import Store


def package_names(quick: bool) -> tuple[str, ...]:
    return USER_SPACE if quick else (*USER_SPACE, KERNEL)


@dataclasses.dataclass
class Bench:
    packages: Packages
    scratch: Path  # removed at the end, so that no store outlives the code that wrote it
    runs: int
    quick: bool
    seed: int
    address_count: int
    most_builds: int
    _stores: dict[tuple[str, bool], Store] = dataclasses.field(default_factory=dict)

    @property
    def package_names(self) -> tuple[str, ...]:
        return package_names(self.quick)

    def binary(self, name: str) -> Binary:
        return find_binary(self.packages, name)

    def large_binaries(self) -> list[Binary]:
        names = ["python3.11"] if self.quick else ["libceph-common", "vmlinux"]
        return [self.binary(name) for name in names]

    def chance(self, purpose: str) -> random.Random:
        """The same addresses for a purpose, whichever other suites run."""
        return random.Random(f"{self.seed} {purpose}")

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def new_store(self) -> Store:
        return Store(self.new_directory())

    def store_of(self, binary: Binary, prepared: bool = False) -> Store:
        """Holds only this build. Unless `prepared`, it has nothing derived from it."""
        key = binary.name, prepared
        if key not in self._stores:
            self._stores[key] = self.new_store()
            self._stores[key].index(*binary.files, prepare=prepared)
        if not prepared:
            self._stores[key].drop_derived_files()
        return self._stores[key]
