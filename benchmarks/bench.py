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
    _stores: dict[tuple[str, bool], tuple[Store, set[Path]]] = dataclasses.field(
        default_factory=dict
    )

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
        """Holds only this build. It is as `index` left it, before any lookup."""
        key = binary.name, prepared
        if key not in self._stores:
            store = self.new_store()
            store.index(*binary.files, prepare=prepared)
            self._stores[key] = store, store.derived_files()
        store, from_indexing = self._stores[key]
        if not from_indexing <= store.derived_files():
            del self._stores[key]
            return self.store_of(binary, prepared)
        store.drop_derived_files(keep=from_indexing)
        return store
