"""The public interface that the local and the remote symbolizer share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from symserver.wire.request import Module
from symserver.wire.response import ModuleResult


class Symbolizer(ABC):
    """Resolves addresses. Threads may share one. Use it in a `with` block, or call `close`."""

    @abstractmethod
    def symbolize(
        self,
        modules: Iterable[Module],
        *,
        demangle: bool = True,
        variables: bool = False,
        source_lines: int = 0,
    ) -> list[ModuleResult]:
        """One result for each module, in order, also for a module that is missing.

        Raises RequestError for a malformed module, and another Error if there is no answer at all.
        """

    @abstractmethod
    def close(self) -> None:
        """Releases connections, worker processes and files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
