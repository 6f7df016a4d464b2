"""A blocking Symbolizer on a store, for programs with no server to ask."""

import asyncio
import atexit
import contextlib
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from indexer.base.errors import Error
from symserver.symbolize.exports import explain
from symserver.symbolize.questions import answer_question, answer_request
from symserver.symbolize.service import ServiceOptions, open_service
from symserver.wire.exports import Slice
from symserver.wire.questions import Question
from symserver.wire.request import Module, Request
from symserver.wire.response import ModuleResult
from symserver.wire.symbolizer import Symbolizer, decode_response

Value = TypeVar("Value")


class LocalSymbolizer(Symbolizer):
    """Runs the server's own engine on an event loop in a thread of its own."""

    def __init__(self, options: ServiceOptions, *, create: bool = False) -> None:
        self._loop = asyncio.new_event_loop()
        # A daemon, like the threads that it starts, so that a forgotten close() is no hang.
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._exits = contextlib.AsyncExitStack()
        atexit.register(self.close)
        try:
            self._service = self._run(
                self._exits.enter_async_context(open_service(options, create=create))
            )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._thread.is_alive():
            self._run(self._exits.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def slice(self, module: Module) -> Slice:
        exporter = self._service.exporter
        query = exporter.plan(module)
        manifest, failure = self._run(exporter.find(query.build_id, module))
        data, gaps = self._run(exporter.slice(manifest, query))
        reasons, hint = explain(gaps, failure)
        return Slice(bytes(data), manifest.revision, tuple(reasons), hint)

    def _answer(self, request: Request) -> list[ModuleResult]:
        if not self._thread.is_alive():
            raise Error("the symbolizer is closed")
        return decode_response(self._run(answer_request(self._service, request)))

    def _ask(self, question: Question) -> bytes | None:
        return self._run(answer_question(self._service, question))

    def _run(self, work: Coroutine[Any, Any, Value]) -> Value:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
