"""The interface that the local and the remote symbolizer share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

import msgspec

from symserver.wire.errors import RequestError, ServerError
from symserver.wire.questions import Question
from symserver.wire.request import MOST_SOURCE_LINES, Module, Request
from symserver.wire.response import ModuleResult, Response


def decode_response(body: bytes) -> list[ModuleResult]:
    try:
        return msgspec.json.decode(body, type=Response).modules
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ServerError(f"the answer is not one of symserver's: {error}") from error


class Symbolizer(ABC):
    """Resolves addresses. Threads may share one. Use it in a `with` block, or call `close`."""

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
        if not 0 <= source_lines <= MOST_SOURCE_LINES:
            raise RequestError(f"source_lines: give a number from 0 to {MOST_SOURCE_LINES}")
        return self._answer(Request(list(modules), demangle, source_lines, variables))

    @abstractmethod
    def _answer(self, request: Request) -> list[ModuleResult]: ...

    def _ask(self, question: Question) -> bytes | None:
        """The body that the question's route would give. None for a build that is not held."""
        return None

    @abstractmethod
    def close(self) -> None:
        """Releases connections, worker processes and files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
