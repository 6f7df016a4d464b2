"""The Symbolizer of a job that the server runs in a worker."""

from indexer.base.worker import ask_parent
from symserver.wire.questions import Question
from symserver.wire.request import Request
from symserver.wire.response import ModuleResult
from symserver.wire.symbolizer import Symbolizer, decode_response


class ParentSymbolizer(Symbolizer):
    def _answer(self, request: Request) -> list[ModuleResult]:
        return decode_response(ask_parent(request))

    def _ask(self, question: Question) -> bytes | None:
        answer: bytes | None = ask_parent(question)
        return answer

    def close(self) -> None:
        """The server owns everything."""
