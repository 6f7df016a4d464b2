"""A blocking SymbolProvider on a store, for programs with no server to ask.

What only some commands need, such as indexing or reading variables, is imported when it is used.
"""

import asyncio
import atexit
import contextlib
import importlib
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from indexer.base.errors import Error
from indexer.base.workers.requesters import begin_request
from indexer.dwarf.variables.layouts import BuildLayouts
from indexer.inputs.spooled import SpooledFile
from indexer.store.catalog.origins import OriginKind
from indexer.tables.loaded_model import LoadedBlocks
from indexer.tables.probes.model import BiasSearch, BuildFindings
from symserver.settings import Settings
from symserver.start_up import fork_workers_from_here
from symserver.symbolize import availability, questions
from symserver.symbolize.exports import explain
from symserver.symbolize.service import open_service
from symserver.wire.crashes.blocks import BlocksRequest
from symserver.wire.crashes.layouts import LayoutRequest
from symserver.wire.crashes.probes import BiasRequest, CheckRequest
from symserver.wire.crashes.segments import LinkedSegment
from symserver.wire.expand import expand
from symserver.wire.exports import Slice
from symserver.wire.inventory.fetching import BuildAvailability, FetchRequest
from symserver.wire.inventory.holdings import Holdings
from symserver.wire.inventory.named_builds import NamedBuild
from symserver.wire.inventory.offers import ReleaseAnswer, ReleaseRequest
from symserver.wire.provider import SymbolProvider
from symserver.wire.request import Module, Request
from symserver.wire.response import ModuleResult

Value = TypeVar("Value")


class LocalSymbolizer(SymbolProvider):
    """Runs the server's own engine on an event loop in a thread of its own."""

    def __init__(
        self, options: Settings, *, create: bool = False, keeps_units: bool = True
    ) -> None:
        if options.mirroring.repositories:  # a worker would otherwise import this for each package
            importlib.import_module("indexer.ingest.pipeline")
        fork_workers_from_here(bool(options.mirroring.repositories))
        self._loop = asyncio.new_event_loop()
        # As a daemon thread it lets the program exit even if close() is forgotten. The threads
        # that it starts inherit that.
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._exits = contextlib.AsyncExitStack()
        atexit.register(self.close)
        try:
            self._service = self._run(
                self._exits.enter_async_context(
                    open_service(options, create=create, keeps_units=keeps_units)
                )
            )
            # A package that was left half stored would have to be downloaded again.
            self._exits.push_async_callback(self._service.fetcher.finish_storing)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._thread.is_alive():
            try:
                self._run(self._exits.aclose())
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    def slice(self, module: Module) -> Slice:
        exporter = self._service.exporter
        query = exporter.plan(module)
        manifest, failure = self._run(exporter.find(query.build_id, module))
        data, details = self._run(exporter.slice(manifest, query))
        reasons, hint = explain(details, failure)
        return Slice(bytes(data), manifest.revision, tuple(reasons), hint)

    def answer(self, request: Request) -> list[ModuleResult]:
        if not self._thread.is_alive():
            raise Error("the symbolizer is closed")
        modules = self._run(questions.answer_request(self._service, request))
        return [expand(module) for module in modules]

    def code_segments(self, build_id: str) -> list[LinkedSegment]:
        return self._run(questions.code_segments(self._service, build_id))

    def cfi(self, build_id: str) -> bytes | None:
        return self._run(questions.cfi(self._service, build_id))

    def loaded_blocks(self, request: BlocksRequest) -> LoadedBlocks | None:
        return self._run(questions.loaded_blocks(self._service, request))

    def holdings(self, build_id: str) -> Holdings | None:
        return self._run(questions.holdings(self._service, build_id))

    def builds_named(self, path: str) -> list[NamedBuild]:
        return self._run(questions.builds_named(self._service, path))

    def ids_starting(self, start: str) -> list[str]:
        return self._run(questions.ids_starting(self._service, start))

    def fetch_builds(self, request: FetchRequest) -> list[BuildAvailability]:
        return self._run(availability.fetch_builds(self._service, request))

    def find_release(self, request: ReleaseRequest) -> ReleaseAnswer:
        return self._run(questions.find_release(self._service, request))

    def check_builds(self, request: CheckRequest) -> list[BuildFindings]:
        from symserver.symbolize import candidates

        return self._run(candidates.check_builds(self._service, request))

    def find_biases(self, request: BiasRequest) -> list[BiasSearch]:
        from symserver.symbolize import candidates

        return self._run(candidates.find_biases(self._service, request))

    def frame_layouts(self, request: LayoutRequest) -> list[BuildLayouts]:
        from symserver.symbolize import layouts

        return self._run(layouts.frame_layouts(self._service, request))

    def receive(self, path: str, name: str) -> None:
        """Stores a file as an upload of that name would."""
        from indexer.ingest.pipeline import receive

        service, file = self._service, SpooledFile(Path(path), OriginKind.UPLOAD, name)
        self._run(receive(service.store, service.background, file, service.options.scan))

    def _run(self, work: Coroutine[Any, Any, Value]) -> Value:
        async def as_request() -> Value:
            begin_request()
            return await work

        return asyncio.run_coroutine_threadsafe(as_request(), self._loop).result()
