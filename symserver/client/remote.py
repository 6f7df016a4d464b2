"""Symbolizers that ask servers."""

from collections.abc import Sequence

import msgspec

from symserver.client.http import Server
from symserver.wire.errors import ServerError
from symserver.wire.request import Request
from symserver.wire.response import ModuleResult
from symserver.wire.symbolizer import Symbolizer, decode_response


class RemoteSymbolizer(Symbolizer):
    def __init__(self, url: str, timeout: float) -> None:
        self._server = Server(url, timeout)

    def _answer(self, request: Request) -> list[ModuleResult]:
        return decode_response(
            self._server.fetch("POST", "/symbolize", msgspec.json.encode(request))
        )

    def close(self) -> None:
        self._server.close()


class ChainedSymbolizer(Symbolizer):
    """Asks each in turn for the modules that those before it did not find."""

    def __init__(self, symbolizers: Sequence[Symbolizer]) -> None:
        self._symbolizers = symbolizers

    def _answer(self, request: Request) -> list[ModuleResult]:
        answers: dict[int, ModuleResult] = {}
        wanted = list(range(len(request.modules)))
        failure = None
        for symbolizer in self._symbolizers:
            if not wanted:
                break
            rest = msgspec.structs.replace(request, modules=[request.modules[i] for i in wanted])
            try:
                for index, answer in zip(wanted, symbolizer._answer(rest), strict=False):
                    if index not in answers or answer.status != "missing":
                        answers[index] = answer
            except ServerError as error:
                failure = failure or error
                continue
            wanted = [index for index in wanted if answers[index].status != "found"]
        if failure is not None and wanted:  # "missing" would be a guess
            raise failure
        return [answers[index] for index in sorted(answers)]

    def close(self) -> None:
        for symbolizer in self._symbolizers:
            symbolizer.close()
