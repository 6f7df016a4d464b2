"""Counts how many addresses were resolved, and why the others were not."""

from collections import Counter
from collections.abc import Iterator

from indexer.base.text import path_text


class Coverage:
    def __init__(self) -> None:
        self._totals = [0, 0]  # of user addresses, and of the kernel's
        self._resolved = [0, 0]
        self.unresolved = Counter[tuple[str, str]]()  # by module and reason
        self._incomplete = Counter[tuple[str, str]]()

    def add(self, module: str, reason: str | None, *, is_kernel: bool = False) -> None:
        """`reason` is None for an address that was resolved."""
        self._totals[is_kernel] += 1
        if reason is None:
            self._resolved[is_kernel] += 1
        else:
            self.unresolved[path_text(module), reason] += 1

    def add_shortfall(self, module: str, reason: str) -> None:
        """Notes an address that has a name, but might have had more if nothing had failed."""
        self._incomplete[path_text(module), reason] += 1

    def lines(self) -> Iterator[str]:
        """Yields `resolved 45/60 user, 12/15 kernel addresses`, and then each module's reasons."""
        shares = [
            f"{self._resolved[is_kernel]}/{self._totals[is_kernel]} {side}"
            for is_kernel, side in ((False, "user"), (True, "kernel"))
            if self._totals[is_kernel] or not is_kernel
        ]
        yield f"resolved {', '.join(shares)} addresses"
        for (module, reason), count in self.unresolved.most_common():
            yield f"  {module}: {count} unresolved: {reason}"
        for (module, reason), count in self._incomplete.most_common():
            yield f"  {module}: {count} incomplete: {reason}"
